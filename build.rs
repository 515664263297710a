//! `include_dir!` does not tell Cargo which files it embeds.

fn main() {
    for folder in [
        "assets/data",
        "assets/factory",
        "assets/knowledge",
        "assets/locales",
        "bkn",
        "config/agents",
        "skills",
        "templates",
    ] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
