//! A company's own files in the knowledge collections: what is read, how it is cited, and what is named as unread.

use std::io::Write;

use lopdf::{
    Dictionary, Document, EncryptionState, EncryptionVersion, Object, Permissions, Stream,
    dictionary,
};
use serde_json::{Value, json};

use crate::model_server::{Model, calls, results, says};
use crate::support::{Workspace, assert_holds, fields};

const PICTURE: &str = "/Picture Do";

fn with_files(files: &[(&str, &[u8])]) -> Workspace {
    let workspace = Workspace::demo();
    for (name, bytes) in files {
        workspace.write(&format!("assets/knowledge/{name}"), bytes);
    }
    workspace
}

/// The id, title and text of the best passage.
fn best(workspace: &Workspace, question: &str) -> String {
    fields(
        &workspace.row(&format!("ask {question}")),
        "passages.0.id passages.0.title passages.0.text",
    )
}

fn line(text: &str) -> String {
    format!("BT /Latin 10 Tf 50 700 Td ({text}) Tj ET")
}

/// Each of `pages` is a content stream. The pages inherit their fonts, a picture and two forms.
fn document(pages: &[&str]) -> Document {
    let mut document = Document::with_version("1.5");
    let stream = |about: Dictionary, content: &str| Stream::new(about, content.into());
    let composite = |encoding: &str| {
        let descendant = dictionary! {"Type" => "Font", "Subtype" => "CIDFontType0"};
        dictionary! {"Type" => "Font", "Subtype" => "Type0", "Encoding" => encoding, "DescendantFonts" => vec![descendant.into()]}
    };
    let letters = "/CIDInit /ProcSet findresource begin 12 dict begin begincmap /CMapName /Mac def /CMapType 2 def \
        1 begincodespacerange <0000> <ffff> endcodespacerange 3 beginbfchar\n\
        <0001> <2f8ffa08884c>\n<0002> <2ecb>\n<0003> <ff0c>\nendbfchar endcmap CMapName currentdict /CMap defineresource pop end end";
    let mut mac = composite("Identity-H");
    mac.set("ToUnicode", document.add_object(stream(Dictionary::new(), letters)));
    let fonts = dictionary! {
        "Mac" => mac,
        "Latin" => dictionary! {"Type" => "Font", "Subtype" => "Type1", "Encoding" => "WinAnsiEncoding",
            "FirstChar" => 32, "Widths" => vec![Object::from(600); 95]},
        "Song" => composite("UniGB-UCS2-H"),
        "Gbk" => composite("GBK-EUC-H"),
        "Unmapped" => composite("Identity-H"),
    };
    let objects = dictionary! {
        "Picture" => document.add_object(stream(dictionary! {"Subtype" => "Image"}, "")),
        "Stamp" => document.add_object(stream(dictionary! {"Subtype" => "Form"}, &line("Torque to 12 Nm."))),
        "Loop" => document.add_object(stream(dictionary! {"Subtype" => "Form"}, "/Loop Do /Loop Do")),
    };
    let tree = document.new_object_id();
    let mut kids = Vec::<Object>::new();
    for content in pages {
        let content = document.add_object(stream(Dictionary::new(), content));
        let page = dictionary! {"Type" => "Page", "Parent" => tree, "Contents" => content};
        kids.push(document.add_object(page).into());
    }
    let resources = dictionary! {"Font" => fonts, "XObject" => objects};
    let pages = dictionary! {"Type" => "Pages", "Count" => kids.len() as i64, "Kids" => kids, "Resources" => resources};
    document.set_object(tree, pages);
    let root = document.add_object(dictionary! {"Type" => "Catalog", "Pages" => tree});
    document.trailer.set("Root", root);
    document.trailer.set("ID", vec![Object::string_literal("0123456789abcdef"); 2]);
    document
}

fn saved(mut document: Document) -> Vec<u8> {
    let mut bytes = Vec::new();
    document.save_to(&mut bytes).unwrap();
    bytes
}

fn pdf(pages: &[&str]) -> Vec<u8> {
    saved(document(pages))
}

fn encrypted_pdf(text: &str, user_password: &str) -> Vec<u8> {
    let mut document = document(&[&line(text)]);
    let state = EncryptionState::try_from(EncryptionVersion::V2 {
        document: &document,
        owner_password: "owner",
        user_password,
        key_length: 128,
        permissions: Permissions::empty(),
    });
    document.encrypt(&state.unwrap()).unwrap();
    saved(document)
}

/// Its heading style has the id that Word gives it in Chinese.
fn docx(body: &str) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, xml) in [
        ("_rels/.rels", r#"<Relationship Type="a/officeDocument" Target="/word/document2.xml"/>"#),
        ("word/styles.xml", r#"<w:style w:styleId="1"><w:name w:val="heading 1"/></w:style>"#),
        ("word/document2.xml", &format!("<w:document><w:body>{body}</w:body></w:document>")),
    ] {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn a_pdf_is_cited_by_its_page_and_its_words_are_parted_by_where_they_stand() {
    let spaced = "BT /Latin 10 Tf 50 700 Td [(Fork)20(lifts)-300(need)]TJ 90 0 Td (a) Tj 12 0 Td (ho) Tj 12 0 Td (rn.) Tj \
        12 TL (Test it daily.) ' ET";
    let wrapped = "BT /Song 10 Tf 50 700 Td <53c98f66590d> Tj 0 -12 Td <8bad> Tj ET";
    let gbk = "BT /Gbk 10 Tf 50 700 Td <b2d6bfe2c5ccb5e3> Tj ET";
    let manual = pdf(&[
        &line("Contents"),
        "",
        spaced,
        wrapped,
        gbk,
        "/Stamp Do",
        &line("Freeze at \\00118."),
    ]);
    let restricted = encrypted_pdf("Gloves are nitrile.", "");
    let workspace =
        with_files(&[("procedures/Site manual.PDF", &manual), ("procedures/ppe.pdf", &restricted)]);
    let page = |number: u32, text: &str| {
        format!("procedures/Site manual.PDF#page={number} Site manual {text}")
    };
    assert_eq!(
        best(&workspace, "forklift horn"),
        page(3, "Forklifts need a horn.\nTest it daily.")
    );
    assert_eq!(best(&workspace, "复训"), page(4, "叉车复\n训"));
    assert_eq!(best(&workspace, "仓库盘点"), page(5, "仓库盘点"));
    assert_eq!(best(&workspace, "torque"), page(6, "Torque to 12 Nm."));
    assert_eq!(best(&workspace, "freeze"), page(7, "Freeze at \u{fffd}18."));
    assert_eq!(best(&workspace, "gloves"), "procedures/ppe.pdf#page=1 ppe Gloves are nitrile.");
    assert_eq!(workspace.problems(), [""; 0]);
}

#[test]
fn a_character_that_a_font_gives_as_its_lookalikes_is_read_once() {
    let file = pdf(&["BT /Mac 10 Tf <0001000200030001 0001> Tj ET"]);
    let workspace = with_files(&[("procedures/crane.pdf", &file)]);
    assert_eq!(best(&workspace, "行车"), "procedures/crane.pdf#page=1 crane 行车，行行");
}

#[test]
fn a_page_whose_content_is_lost_is_named() {
    let mut damaged = document(&[&line("Cover"), &line("Gone"), &"?".repeat(100)]);
    let pages = damaged.get_pages();
    let [gone, garbled] = [2, 3].map(|number| damaged.get_page_contents(pages[&number])[0]);
    damaged.objects.remove(&gone);
    damaged
        .get_object_mut(garbled)
        .unwrap()
        .as_stream_mut()
        .unwrap()
        .dict
        .set("Filter", "FlateDecode");
    let workspace = with_files(&[("a/damaged.pdf", &saved(damaged))]);
    assert_holds(&workspace.problems().concat(), &["damaged.pdf", "can be read: 2, 3;"]);
}

#[test]
fn a_model_reads_on_from_a_cited_page_and_a_page_that_it_never_saw_is_flagged() {
    let manual = pdf(&[&line("Contents"), &line("Sound the horn."), &line("Then drive.")]);
    let workspace = with_files(&[("procedures/Site manual.pdf", &manual)]);
    let model = Model::playing(vec![
        calls(&[("builtin_skill_load", json!({"skill_id": "knowledge-retrieval"}))]),
        calls(&[("fetch_page_content", json!({"page": "procedures/Site manual.pdf#page=2"}))]),
        says(
            "[procedures/Site manual.pdf#page=3] [procedures/Site manual.pdf#page=9] (a/b.docx#1)",
        ),
    ])
    .connect(&workspace, "");
    let citations = workspace.row("ask What comes after the horn?")["citations"].clone();
    assert_eq!(
        Vec::from_iter(citations.as_array().unwrap().iter().map(|one| fields(one, "id retrieved"))),
        [
            "procedures/Site manual.pdf#page=3 true",
            "procedures/Site manual.pdf#page=9 false",
            "a/b.docx#1 false"
        ]
    );
    let fetched = results(model.requests().last().unwrap()).pop().unwrap();
    assert_eq!(fields(&fetched, "passages.0.text passages.1.text"), "Sound the horn. Then drive.");
}

#[test]
fn word_html_and_text_files_give_what_a_reader_sees() {
    let run = |text: &str| format!("<w:r><w:t>{text}</w:t></w:r>");
    let cell = |text: &str| format!("<w:tc><w:p>{}</w:p></w:tc>", run(text));
    let word = docx(&format!(
        r#"<w:p><w:pPr><w:pStyle w:val="1"/></w:pPr>{}</w:p>
        <w:p>{}{}<w:moveFrom>{}</w:moveFrom><w:del><w:r><w:delText>9</w:delText></w:r></w:del><w:ins>{}</w:ins></w:p>
        <w:tbl><w:tr>{}{}</w:tr></w:tbl>"#,
        run("Solder"),
        run("Pas"),
        run("te &amp; flux keep "),
        run("for ever"),
        run("6 months."),
        cell("SAC305"),
        cell("5 &#176;C"),
    ));
    let html = "<meta http-equiv=Content-Type content='text/html; charset=GB2312'><title>Wiki</title>\
        <script>if (a<b) hide('</p>')</script><nav>Home</nav><h1>托盘</h1><p>Pal<b>lets</b>\n stack&nbsp;3 &lt; 4\
        <table><tr><td>EUR<td>1200 mm</table>";
    let notepad: Vec<u8> = "\u{feff}# 1 rule\r\nBadges expire yearly.\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let one_line = "Filler sentence. ".repeat(5000) + "Ladders are inspected monthly.";
    let workspace = with_files(&[
        ("procedures/solder.docx", &word),
        ("procedures/wiki.htm", &encoding_rs::GBK.encode(html).0),
        ("procedures/site.txt", &notepad),
        ("procedures/long.txt", one_line.as_bytes()),
    ]);
    assert_eq!(
        best(&workspace, "paste"),
        "procedures/solder.docx#1 Solder Paste & flux keep 6 months.\n\n| SAC305 | 5 °C"
    );
    assert_eq!(
        best(&workspace, "pallets"),
        "procedures/wiki.htm#1 托盘 Pallets stack 3 < 4\n\n| EUR | 1200 mm"
    );
    assert_eq!(
        best(&workspace, "badges"),
        "procedures/site.txt#1 site # 1 rule\nBadges expire yearly."
    );
    let ladders = best(&workspace, "ladders");
    assert!(ladders.ends_with("inspected monthly.") && ladders.len() < 3100, "{ladders}");
}

#[test]
fn check_names_each_file_that_is_not_read_and_says_why() {
    let locked: Vec<u8> = "EncryptedPackage".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let unmapped = "BT /Unmapped 10 Tf <004100420043> Tj ET";
    let cases: [(&str, &[u8], &str); 13] = [
        ("a/scan.pdf", &pdf(&[PICTURE]), "as in a scan"),
        ("a/shapes.pdf", &pdf(&[unmapped]), "no text that can be read"),
        ("a/part.pdf", &pdf(&[&line("Cover"), PICTURE, "", "/Loop Do"]), "can be read: 2, 4;"),
        ("a/secret.pdf", &encrypted_pdf("Prices", "sesame"), "encrypted"),
        ("a/cut.pdf", b"%PDF-1.4\n", "broken"),
        ("a/secret.docx", &locked, "encrypted"),
        ("a/cut.docx", &docx("<w:p>")[..100], "broken"),
        ("a/empty.docx", &docx("<w:p/>"), "no text"),
        ("a/latin.txt", b"one\ncaf\xe9", "not UTF-8"),
        ("a/long.txt", &b"word ".repeat(1_700_000), "limit of 8 MiB"),
        ("a/huge.pdf", &vec![0; 65 << 20], "limit of 64 MiB"),
        ("a/layout.dwg", b"AC1032", "kind is unknown"),
        ("loose.pdf", b"", "move it into a collection"),
    ];
    let workspace = with_files(&cases.map(|(name, bytes, _)| (name, bytes)));
    workspace.write("assets/knowledge/a/~$lock.docx", "Word's own");
    let problems = workspace.problems();
    for (name, _, why) in cases {
        let is_named = |problem: &String| problem.contains(name) && problem.contains(why);
        assert!(problems.iter().any(is_named), "{name}: {problems:#?}");
    }
    assert_eq!(problems.len(), cases.len());
    assert_holds(&best(&workspace, "cover"), &["a/part.pdf#page=1"]);
}

#[test]
fn an_answer_names_the_unread_files_that_may_bear_on_it() {
    let workspace = with_files(&[("quality/racking.dwg", b""), ("quality/audit.pdf", b"")]);
    let named = |question: &str| {
        let warnings = fields(&workspace.row(&format!("ask {question}")), "warnings");
        ["audit.pdf", "racking.dwg", "full: 7."].map(|name| warnings.contains(name))
    };
    assert_eq!(named("When is approval needed?"), [true, false, false]);
    assert_eq!(named("When is approval needed for racking?"), [true, true, false]);
    assert_eq!(named("xylophone"), [true, true, false]);
    for number in 0..8 {
        workspace.write(&format!("assets/knowledge/quality/{number}.pdf"), "");
    }
    assert_eq!(named("racking"), [false, true, true]);
}

#[test]
fn a_document_is_extracted_once_until_it_changes() {
    let workspace = with_files(&[("procedures/dock.pdf", &pdf(&[&line("Use ramp 1.")]))]);
    assert_holds(&best(&workspace, "ramp"), &["ramp 1"]);
    let kept = || {
        let folder = std::fs::read_dir(workspace.root().join(".signalbox/knowledge-text-1"));
        Vec::from_iter(folder.unwrap().map(|entry| entry.unwrap().path()))
    };
    let text = std::fs::read_to_string(&kept()[0]).unwrap();
    std::fs::write(&kept()[0], text.replace("ramp 1", "ramp 7")).unwrap();
    assert_holds(&best(&workspace, "ramp"), &["ramp 7"]);
    std::fs::write(&kept()[0], "{").unwrap();
    assert_holds(&best(&workspace, "ramp"), &["ramp 1"]);
    workspace.write("assets/knowledge/procedures/dock.pdf", pdf(&[&line("Use ramp 22.")]));
    assert_holds(&best(&workspace, "ramp"), &["ramp 22"]);
    assert_eq!(kept().len(), 1);
}

#[test]
fn a_search_widens_only_if_routing_missed_the_best_passage() {
    let workspace =
        with_files(&[("safety/ladders.txt", b"Approval for a ladder is the warden's.")]);
    let search = |arguments: Value| ("knowledge_search", arguments);
    let model = Model::playing(vec![
        calls(&[("builtin_skill_load", json!({"skill_id": "knowledge-retrieval"}))]),
        calls(&[
            search(json!({"query": "ladder approval"})),
            search(json!({"query": "approval of a large order"})),
            search(json!({"query": "ladder", "indexes": ["quality"]})),
        ]),
    ])
    .connect(&workspace, "");
    workspace.ok("ask Who approves?");
    let found = results(model.requests().last().unwrap());
    let [widened, routed, named] = found.last_chunk().unwrap();
    assert_eq!(
        fields(widened, "passages.0.id indexes.0 widened.0"),
        "safety/ladders.txt#1 procedures safety"
    );
    assert_eq!(fields(routed, "indexes widened"), r#"["procedures"] []"#);
    assert!(!fields(routed, "passages").contains("safety/"));
    assert_eq!(fields(named, "passages widened"), "[] []");
}

#[cfg(unix)]
#[test]
fn the_console_cites_the_page_and_names_a_scan() {
    let manual = pdf(&[&line("Contents"), &line("Sound the horn.")]);
    let workspace = with_files(&[("a/site.pdf", &manual), ("a/scan.pdf", &pdf(&[PICTURE]))]);
    let mut terminal = crate::terminal::Terminal::start(workspace.root(), &[], &[], (120, 40));
    terminal.sees("enter handle").send("i").sees("Ask · dispatcher").send("horn?\r");
    terminal.sees("a/site.pdf#page=2").sees("a/scan.pdf: not searched");
}
