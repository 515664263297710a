//! The manual, held to the product: its commands run, its links lead somewhere, and it stays short.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use regex::Regex;

use crate::support::{BINARY, Ran, Workspace};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn markdown_in(folder: &Path) -> Vec<(PathBuf, String)> {
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let pages = files.filter(|file| file.extension().is_some_and(|ending| ending == "md"));
    pages.map(|page| (page.clone(), std::fs::read_to_string(page).unwrap())).collect()
}

fn pages() -> Vec<(PathBuf, String)> {
    [markdown_in(root()), markdown_in(&root().join("docs"))].concat()
}

fn blocks(page: &str, language: &str) -> String {
    let fenced = Regex::new(&format!(r"(?ms)^(`{{3,}}){language}\n(.*?)^`{{3,}}$")).unwrap();
    fenced.captures_iter(page).map(|block| block[2].to_owned()).collect()
}

/// A page's `sh` blocks run in order, in one shell that starts in an empty folder.
#[test]
fn the_commands_run_as_they_are_written() {
    let held = Regex::new(r"(?m)^(.*\S) +# exits 3.*$").unwrap();
    let programs = Path::new(BINARY).parent().unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let mut commands = 0;
    for (file, page) in pages() {
        let script = blocks(&page, "sh");
        commands += script.matches("signalbox ").count();
        let script = held.replace_all(&script, "status=0; $1 || status=$$?; test $$status = 3");
        let folder = Workspace::empty_on_sqlite();
        let mut shell = Command::new("bash");
        shell.args(["-exc", &script]).current_dir(folder.root()).stdin(Stdio::null());
        shell.env("PATH", &path).env("LANGUAGE", "en").env_remove("SIGNALBOX_SERVER");
        let ran = Ran::of(&mut shell);
        assert_eq!(ran.status, 0, "{}:\n{}\n{}", file.display(), ran.stdout, ran.stderr);
    }
    assert!(commands > 50, "only {commands} commands were found");
}

/// A `bash` block needs a terminal or an outside system, so only its grammar is checked.
#[test]
fn the_other_commands_have_flags_that_exist() {
    let (folder, mut commands) = (Workspace::empty_on_sqlite(), 0);
    for (file, page) in pages() {
        for line in blocks(&page, "bash").replace("\\\n", " ").lines() {
            let Some(words) = line.strip_prefix("signalbox ").and_then(shlex::split) else {
                continue;
            };
            let words =
                words.iter().take_while(|word| !["&", "&&", "|", ">"].contains(&word.as_str()));
            // Parsing stops at a wrong word, before it comes to the last one.
            let ran = Ran::of(folder.command("").args(words).arg("--help"));
            assert_eq!(ran.status, 0, "{}: {line}\n{}", file.display(), ran.stderr);
            commands += 1;
        }
    }
    assert!(commands > 10, "only {commands} commands were found");
}

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    let mut broken = Vec::new();
    for (file, page) in pages() {
        for found in link.captures_iter(&page) {
            let target =
                if found[1].is_empty() { file.clone() } else { file.with_file_name(&found[1]) };
            let has_heading = |wanted: regex::Match| {
                let text = std::fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted.as_str())
            };
            if !target.exists() || !found.get(2).is_none_or(has_heading) {
                broken.push(format!("{}: {}", file.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn it_has_at_most_twenty_pages_and_each_readme_lists_them() {
    let manual = markdown_in(&root().join("docs"));
    assert!(manual.len() <= 20, "{} pages", manual.len());
    for readme in ["README.md", "README.zh.md"] {
        let text = std::fs::read_to_string(root().join(readme)).unwrap();
        for (file, _) in &manual {
            let name = format!("docs/{}", file.file_name().unwrap().display());
            assert!(text.contains(&name), "{readme} lacks {name}");
        }
    }
}
