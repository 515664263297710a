//! The skills that come inside the binary, and the versions of them that earlier releases had.

use include_dir::{Dir, DirEntry, include_dir};

use super::package::is_litter;
use super::{INSTRUCTIONS, Package, front, id_of};

static DEMO_SKILLS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/skills");
static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates");
const RELEASED: &str = include_str!("shipped.txt");

pub struct Shipped {
    pub id: String,
    /// The name of its folder.
    pub name: String,
    pub version: String,
    pub digest: String,
    pub package: Package,
}

/// Those of the demo and of every template, by id.
pub fn all() -> Vec<Shipped> {
    let of_templates =
        TEMPLATES.dirs().filter_map(|template| template.get_dir(template.path().join("skills")));
    let parents = std::iter::once(&DEMO_SKILLS).chain(of_templates);
    let mut skills: Vec<Shipped> = parents.flat_map(Dir::dirs).map(Shipped::read).collect();
    skills.sort_by(|a, b| a.id.cmp(&b.id));
    skills
}

impl Shipped {
    fn read(folder: &Dir<'_>) -> Self {
        let name = folder.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut package = Package::default();
        gather(folder, "", &mut package);
        let instructions = String::from_utf8_lossy(package.file(INSTRUCTIONS).unwrap_or_default());
        let (front, ..) = front::read(INSTRUCTIONS, &instructions, &name, &mut Vec::new());
        let version = front.version.unwrap_or_default();
        Self { id: id_of(&name), name, version, digest: package.digest(), package }
    }

    /// Whether this release or an earlier one shipped the skill with that digest.
    pub fn was_released_as(&self, digest: &str) -> bool {
        digest == self.digest || RELEASED.lines().any(|line| line == self.line(digest))
    }

    fn line(&self, digest: &str) -> String {
        format!("{digest} {}", self.name)
    }
}

fn gather(folder: &Dir<'_>, prefix: &str, package: &mut Package) {
    for entry in folder.entries() {
        let name = entry.path().file_name().unwrap_or_default().to_string_lossy();
        match entry {
            _ if is_litter(&name) => {}
            DirEntry::Dir(inner) => gather(inner, &format!("{prefix}{name}/"), package),
            DirEntry::File(file) => {
                package.insert(format!("{prefix}{name}"), file.contents().to_vec());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Or the next release would take this one's skills for the user's own edits.
    #[test]
    fn every_shipped_skill_is_listed() {
        let mut missing: Vec<String> =
            all().iter().map(|skill| skill.line(&skill.digest)).collect();
        missing.retain(|wanted| !RELEASED.lines().any(|line| line == wanted));
        assert!(missing.is_empty(), "add to src/domain/skill/shipped.txt:\n{}", missing.join("\n"));
    }

    /// `init` would fill it in, and each workspace's copy would have a digest of its own.
    #[test]
    fn no_skill_of_a_template_has_a_placeholder() {
        for skill in all().iter().filter(|skill| !DEMO_SKILLS.contains(&skill.name)) {
            for (path, content) in skill.package.files() {
                assert!(!String::from_utf8_lossy(content).contains("{{"), "{} {path}", skill.name);
            }
        }
    }
}
