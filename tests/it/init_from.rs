//! `init --from`: a workspace drafted from a database's own keys.

use crate::support::{CONFIG, Workspace, assert_holds};

pub const INIT: &str = "init . --from sqlite:.signalbox/shop.db";

pub fn folder_with(schema: &str) -> Workspace {
    let workspace = Workspace::empty();
    workspace.write(".signalbox/shop.db", "");
    workspace.sql_in("shop.db", schema);
    workspace
}

#[test]
fn keys_become_object_types_and_relations_that_a_rule_can_follow() {
    let workspace = folder_with(
        "CREATE TABLE bins (site TEXT, code TEXT, free INTEGER, PRIMARY KEY (code, site));
         CREATE TABLE vendors (id INTEGER PRIMARY KEY, name TEXT, parent_id INTEGER REFERENCES vendors);
         CREATE TABLE parts (sku TEXT PRIMARY KEY, vendor_id INTEGER REFERENCES VENDORS (ID), site TEXT, bin TEXT,
                             FOREIGN KEY (bin, site) REFERENCES bins);
         CREATE TABLE offers (sku TEXT REFERENCES parts, vendor INTEGER REFERENCES vendors, price DECIMAL, PRIMARY KEY (sku, vendor));
         CREATE TABLE log (line TEXT);
         INSERT INTO bins VALUES ('north', 'A', 3);
         INSERT INTO vendors VALUES (1, 'Acme', NULL);
         INSERT INTO parts VALUES ('P1', 1, 'north', 'A'), ('P2', 1, NULL, NULL);
         INSERT INTO offers VALUES ('P1', 1, 2.5)",
    );
    assert_eq!(
        workspace.fields(INIT, "object_types relations left_out"),
        [
            r#"["bins","parts","vendors"] ["parts_vendor","parts_bins","vendors_parent","offers"] ["`log`: it has no primary key; name one with --key log=COLUMN"]"#
        ]
    );
    assert_eq!(workspace.problems(), [""; 0]);

    workspace.replace(CONFIG, "alerts: []\n", "");
    workspace.replace(CONFIG, "# alerts:", "alerts:");
    workspace.replace(CONFIG, "#  ", " ");
    assert_eq!(workspace.fields("alerts", "key"), ["north/A"]);

    let rule = "  - {id: linked, object_type: parts, when: 'len(parts_bins) == 1 and len(parts_vendor) == 1 and len(offers) == 1'}\n";
    workspace.write(CONFIG, workspace.read(CONFIG) + rule);
    workspace.ok("build");
    assert!(workspace.fields("alerts", "rule key").contains(&"linked P1".to_owned()));
}

#[test]
fn awkward_names_get_valid_ids_of_their_own() {
    let long = "x".repeat(60);
    let workspace = folder_with(&format!(
        "CREATE TABLE [Order Lines] ([Line, No] INTEGER PRIMARY KEY, [a|b] TEXT, [a b] BLOB, [in] REAL, [{{{{x}}}}] TEXT);
         CREATE TABLE order_lines (id PRIMARY KEY, gone REFERENCES missing (id));
         CREATE TABLE 物料 (编码 TEXT PRIMARY KEY, 名称 TEXT);
         CREATE TABLE skills (id TEXT PRIMARY KEY);
         CREATE TABLE [2024] (id TEXT PRIMARY KEY);
         CREATE TABLE {long} (id TEXT PRIMARY KEY);
         CREATE VIEW broken AS SELECT * FROM missing;
         INSERT INTO 物料 VALUES ('甲', '电容')"
    ));
    assert_holds(&workspace.ok(INIT), &["`broken`", "`Order Lines.{{x}}`", "`order_lines (gone)`"]);
    for id in ["order_lines", "order_lines_2", "table", "skills_2", "table_2024", &long[..35]] {
        assert_holds(
            &workspace.read(&format!("bkn/object_types/{id}.bkn")),
            &[&format!("id: {id}\n")],
        );
    }
    assert_eq!(workspace.problems(), [""; 0]);
    assert_eq!(workspace.fields("build", "added"), ["1"]);
}

#[test]
fn it_overwrites_nothing_and_writes_nothing_without_a_table() {
    let workspace = folder_with("CREATE TABLE log (line TEXT)");
    assert_holds(&workspace.error(INIT), &["no table with a primary key"]);
    assert_holds(&workspace.error("init . --from sqlite:typo.db"), &["no SQLite file"]);
    assert!(!workspace.error("init . --from oracle://ann:hunter2@db/erp").contains("hunter2"));

    workspace.sql_in("shop.db", "CREATE TABLE parts (sku TEXT PRIMARY KEY)");
    workspace.write(CONFIG, "mine");
    assert_holds(&workspace.error(INIT), &["already there"]);
    assert!(workspace.read(CONFIG) == "mine" && !workspace.root().join("bkn").exists());
}

#[test]
fn it_takes_a_list_of_tables_and_a_key_for_a_view() {
    let workspace = folder_with(
        "CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT, PasswordHash TEXT, api_key TEXT, sort_key INTEGER);
         CREATE TABLE parts (sku TEXT PRIMARY KEY, owner INTEGER REFERENCES users, site TEXT REFERENCES sites);
         CREATE TABLE sites (id TEXT PRIMARY KEY);
         CREATE VIEW owned AS SELECT owner, site, COUNT(*) AS parts FROM parts GROUP BY 1, 2;
         INSERT INTO users VALUES (1, 'ann', 'hush-hash', 'hush-key', 3)",
    );
    assert_holds(&workspace.error(&format!("{INIT} --tables prats")), &["`parts`"]);
    assert_holds(&workspace.error(&format!("{INIT} --key owned=ownr")), &["`owner`"]);
    let drafted =
        workspace.row(&format!("{INIT} --tables user*,parts,owned --key owned=owner,site"));
    assert_eq!(
        crate::support::fields(&drafted, "object_types relations"),
        r#"["owned","parts","users"] ["parts_owner"]"#
    );
    assert_eq!(workspace.fields("build", "added"), ["1"]);
    let state = workspace.root().join(".signalbox/state.db");
    let stored = String::from_utf8_lossy(&std::fs::read(&state).unwrap()).into_owned();
    assert!(stored.contains(r#""ann""#) && !stored.contains("hush"));
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&state.metadata().unwrap()) & 0o777, 0o600);

    std::fs::remove_file(workspace.root().join("bkn/object_types/users.bkn")).unwrap();
    assert_holds(&workspace.problems().concat(), &["no object type `users`", "left out: 1"]);
    workspace.ok("build");
}

#[test]
fn a_folder_of_csv_files_becomes_tables_with_types_and_relations() {
    let workspace = Workspace::empty();
    workspace.write("export/Parts.CSV", "\u{feff}Stock list\r\n\r\nSKU;Vendor;Stock;Due\r\n0123;V1;1,5;31.01.2027\r\n0124;V1;12;\r\n");
    workspace.write("export/vendors.csv", "vendor,name,password\nV1,Acme,hush-hush\n");
    workspace.write("export/moves.csv", "sku,qty\n0123,1\n0123,2\n");
    let drafted =
        workspace.fields("init . --from export", "object_types relations left_out").concat();
    assert_holds(&drafted, &[r#"["parts","vendors"] ["parts_vendor"]"#, "--key moves=COLUMN"]);
    let rule = "alerts: [{id: low, object_type: parts, when: 'parts.stock < 2 and parts.due == \"2027-01-31\" and parts_vendor[0].name == \"Acme\"'}]";
    workspace.replace(CONFIG, "alerts: []", rule);
    assert_eq!(workspace.fields("alerts", "key"), ["0123"]);
    assert_eq!(workspace.problems(), [""; 0]);
}

#[test]
fn a_link_table_keeps_its_columns_and_order_lines_are_no_link() {
    let workspace = Workspace::empty();
    let offers = "sku,vendor,price,Lead Days\nA,V1,2.5,3\nB,V1,9,4\nB,V2,9,5\n";
    for (name, rows) in [
        ("parts", "sku,name\nA,Bolt\nB,Nut\n"),
        ("vendors", "vendor,name\nV1,Acme\nV2,Bolts\n"),
        ("offers", offers),
        ("lines", "line,sku,vendor\n1,A,V1\n2,A,V1\n"),
        ("twice", "sku,vendor,qty\nA,V1,1\nA,V1,2\n"),
        ("twins", "id,qty,Qty\n1,2,3\n"),
    ] {
        workspace.write(&format!("export/{name}.csv"), rows);
    }
    assert_holds(
        &workspace.fields("init . --from export", "object_types relations left_out").concat(),
        &[r#"["lines","parts","vendors"] ["lines_sku","lines_vendor","offers"]"#, "named `Qty`"],
    );
    assert_eq!(workspace.read("assets/data/offers.csv"), offers);
    let when = r#"offers[0]._link.price * offers[0]._link["Lead Days"] > 30"#;
    let rule = format!("alerts: [{{id: dear, object_type: parts, when: '{when}'}}]");
    workspace.replace(CONFIG, "alerts: []", &rule);
    assert_eq!(workspace.problems(), [""; 0]);
    assert_eq!(workspace.fields("alerts", "key"), ["B"]);
}

const NAMES: [&str; 12] =
    ["id", "ID", "name", "a b", "a_b", "in", "alert", "skills", "名称", "9", "x|y", "then"];

/// Some of [`NAMES`], which differ in more than their letter case.
fn some_names(random: &mut fastrand::Rng) -> Vec<&'static str> {
    let mut names = NAMES.to_vec();
    names.remove(random.usize(..2));
    random.shuffle(&mut names);
    names.truncate(random.usize(2..6));
    names
}

fn random_schema(random: &mut fastrand::Rng) -> String {
    let tables: Vec<_> =
        some_names(random).into_iter().map(|name| (name, some_names(random))).collect();
    let mut schema = String::new();
    for (name, columns) in &tables {
        let mut parts = Vec::new();
        for column in columns {
            let kind = random.choice(["TEXT", "INTEGER", "REAL", "BLOB", "DATE", ""]).unwrap();
            parts.push(format!("[{column}] {kind}"));
        }
        let key = &columns[..random.usize(..3)];
        parts.extend((!key.is_empty()).then(|| format!("PRIMARY KEY ([{}])", key.join("], ["))));
        for _ in 0..random.usize(..4) {
            let (target, theirs) = random.choice(&tables).unwrap();
            let (from, to) = (random.choice(columns).unwrap(), theirs[0]);
            parts.push(format!("FOREIGN KEY ([{from}]) REFERENCES [{target}] ([{to}])"));
        }
        schema += &format!("CREATE TABLE [{name}] ({});\n", parts.join(", "));
    }
    schema
}

fn random_file(random: &mut fastrand::Rng) -> String {
    const CELLS: [&str; 9] = ["1", "2", "1.0", "007", "A", "a", "", "2027-01-31", "1.234"];
    let header = some_names(random);
    let mut text = header.join(",") + "\n";
    for _ in 0..random.usize(..4) {
        let cells: Vec<_> = header.iter().map(|_| random.choice(CELLS).unwrap()).collect();
        text += &(cells.join(",") + "\n");
    }
    text
}

#[test]
fn whatever_the_tables_a_draft_passes_check_and_builds() {
    for seed in 0..12 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let database =
            folder_with(&(random_schema(random) + "CREATE TABLE sound (id PRIMARY KEY)"));
        let files = Workspace::empty();
        files.write("export/sound.csv", "code\nA\n");
        for name in some_names(random) {
            files.write(&format!("export/{name}.csv"), random_file(random));
        }
        for (workspace, init) in [(database, INIT), (files, "init . --from export")] {
            for line in [init, "check", "build"] {
                let ran = workspace.run(line);
                assert_eq!(ran.status, 0, "seed {seed}, {init}, {line}: {ran:?}");
            }
        }
    }
}
