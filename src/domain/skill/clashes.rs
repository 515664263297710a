//! Gives each skill of one batch an id of its own, where several have the same name.

use std::collections::{HashMap, HashSet};

use xxhash_rust::xxh3::xxh3_64;

use super::front::plain_id;
use super::{INSTRUCTIONS, Skill, folder_name};
use crate::domain::protocol::Problem;
use crate::support::words::tr;

/// The name stays with the skill whose folder has it, or else the first. Which skill a binding runs must not rest on
/// that, so a clash with one that can run is an error.
pub fn settle(skills: &mut [(String, Skill)], problems: &mut Vec<Problem>) {
    let mut owners: HashMap<String, usize> = HashMap::new();
    let is_at_home = |(place, skill): &(String, Skill)| plain_id(folder_name(place)) == skill.id;
    for (index, found) in skills.iter().enumerate() {
        let owner = owners.entry(found.1.id.clone()).or_insert(index);
        if is_at_home(found) && !is_at_home(&skills[*owner]) {
            *owner = index;
        }
    }
    let mut taken: HashSet<String> = owners.keys().cloned().collect();
    for index in 0..skills.len() {
        let (owner_index, (place, skill)) = (owners[&skills[index].1.id], &skills[index]);
        let ((other, owner), file) = (&skills[owner_index], format!("{place}/{INSTRUCTIONS}"));
        if owner_index == index {
            continue;
        }
        if !skill.is_only_instructions() || !owner.is_only_instructions() {
            problems.push(Problem::error(
                &file,
                1,
                tr!("{other} has the same name; rename one", other),
            ));
            continue;
        }
        // By its place rather than its content, so that an edit makes a new version and no new skill.
        let suffixed = |depth| {
            let tail: Vec<&str> = place.rsplit(['/', '\\']).take(depth).collect();
            format!("{:.55}_{:08x}", skill.id, xxh3_64(tail.join("/").as_bytes()) as u32)
        };
        let mut ids = [plain_id(folder_name(place))].into_iter().chain((2..=6).map(suffixed));
        let id = ids
            .find(|id| !id.is_empty() && !taken.contains(id))
            .unwrap_or_else(|| suffixed(usize::MAX));
        problems.push(Problem::warning(
            &file,
            1,
            tr!("name clash: {other} has the same name, so this one is added as {id}", other, id),
        ));
        taken.insert(id.clone());
        skills[index].1.id = id;
    }
}
