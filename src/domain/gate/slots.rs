//! Fills the slots of an `Entry shell:` line: from the instance, then the policy, then a person.

use serde_json::Value;

use super::Proposal;
use super::inputs::{Filling, unknown_input};
use crate::domain::bkn::ObjectType;
use crate::domain::protocol::{Fields, text_of};
use crate::domain::skill::{CommandLine, Contract, Input};
use crate::support::words::{Text, text};

pub(super) fn fill(
    contract: &Contract,
    line: &CommandLine,
    object_type: Option<&ObjectType>,
    proposal: &Proposal,
    Filling { working, inputs, missing, unanchored }: &mut Filling,
) -> Result<(), Text> {
    let given = proposal.inputs.iter().filter(|(_, value)| !value.is_null());
    let given: Vec<(String, String)> =
        given.map(|(name, value)| (name.clone(), text_of(value))).collect();
    for (name, _) in given.iter().chain(&proposal.set) {
        if !contract.inputs.iter().any(|input| input.goes_by(name)) {
            return Err(unknown_input(contract, name));
        }
    }
    let in_line = proposal.entry_shell().map_or(Ok(Vec::new()), |text| line.values_in(text)).map_err(|why| {
        text!(
            "The entry_shell is refused: {why}. Only the slots of this line can be filled: {template}",
            why,
            template = line.shown(&Fields::new())
        )
    })?;

    let keys = object_type.map_or(&[][..], |kind| &kind.keys);
    let type_id = object_type.map_or("", |kind| &kind.id);
    let mut keys_filled = Vec::new();
    for input in &contract.inputs {
        let name = &input.name;
        let admit = |text: &str| match text.contains('\0') {
            true => Err(text!("{name} holds a NUL character, which no command can take.", name)),
            false => input.admit(input.typed(text)).map_err(|why| text!("{why}.", why)),
        };
        let property = object_type.and_then(|kind| own_property(input, kind));
        let from_row = property
            .and_then(|property| Some((property, own_value(property, type_id, &working.scope)?)));
        keys_filled.extend(from_row.as_ref().map(|(property, _)| *property));
        let offers =
            in_line.iter().filter(|(other, _)| other == name).map(|(_, text)| text.as_str());
        let offers: Vec<Value> =
            offers.chain(value_for(input, &given)).map(admit).collect::<Result<_, _>>()?;
        let typed = value_for(input, &proposal.set).map(admit).transpose()?;

        if offers.windows(2).any(|pair| pair[0] != pair[1]) {
            return Err(text!("{name} was given two different values.", name));
        }
        if let Some(formula) = input.formula() {
            let value = input.admit(working.input(name, formula)?)?;
            if offers.iter().chain(&typed).any(|offer| text_of(offer) != text_of(&value)) {
                return Err(text!(
                    "{name} is computed by the engine, so a policy may not set it.",
                    name
                ));
            }
            // A script may take that for no input at all, and fall back on samples.
            if value.as_array().is_some_and(Vec::is_empty) {
                return Err(text!(
                    "{name} is an empty list, so there is nothing to work on.",
                    name
                ));
            }
            inputs.insert(name.clone(), value);
            continue;
        }
        // Or else a run for one instance could act on another.
        if let Some((property, text)) = &from_row {
            let differs = |value: &Value| admit(text).as_ref() != Ok(value);
            if offers.iter().any(|offer| differs(offer) && Some(offer) != typed.as_ref()) {
                return Err(text!(
                    "{name} is {text}, from the data, so a policy may not change it.",
                    name,
                    text
                ));
            }
            if keys.contains(property) && typed.as_ref().is_some_and(differs) {
                return Err(text!(
                    "{name} is {text}, which is the key, so it cannot be changed.",
                    name,
                    text
                ));
            }
        }
        let value = match (typed, from_row, offers.into_iter().next()) {
            (Some(value), ..) => {
                working.arithmetic.push(text!("{name} = {value}, set by hand", name, value));
                value
            }
            (None, Some((property, text)), _) => {
                working.arithmetic.push(format!("{name} = {type_id}.{property} = {text}").into());
                admit(&text)?
            }
            (None, None, Some(offer)) if property.is_none() => {
                let text = text_of(&offer);
                if line.begins_an_argument(name) && reads_as_option(&text) {
                    return Err(text!(
                        "{name} is {text}, which the command would take for an option.",
                        name,
                        text
                    ));
                }
                unanchored.push((name.clone(), text));
                offer
            }
            // A blank in the data is for a person to fill, not for a policy to guess.
            (None, None, _) => {
                missing.push(name.clone());
                continue;
            }
        };
        inputs.insert(name.clone(), value);
    }
    // With the key in the line, no other value can point the command at another instance.
    if keys.iter().all(|key| keys_filled.contains(&key)) {
        unanchored.clear();
    }
    Ok(())
}

fn reads_as_option(text: &str) -> bool {
    text.starts_with('-') && text.parse::<rust_decimal::Decimal>().is_err()
}

/// The property that the slot is named after. The label counts first.
fn own_property<'o>(input: &Input, object_type: &'o ObjectType) -> Option<&'o String> {
    let alike = |name: &str| {
        object_type.properties.iter().find(|property| property.name.eq_ignore_ascii_case(name))
    };
    let mut names = input.label().into_iter().chain([&*input.name]);
    names.find_map(|name| object_type.property(name).or(alike(name))).map(|property| &property.name)
}

/// None if it is blank.
fn own_value(property: &str, type_id: &str, scope: &Fields) -> Option<String> {
    let value = scope.get(type_id)?.get(property).filter(|value| !value.is_null())?;
    Some(text_of(value)).filter(|text| !text.is_empty())
}

/// The last value under the input's own name, or else under its label, which several slots may share.
fn value_for<'v>(input: &Input, values: &'v [(String, String)]) -> Option<&'v str> {
    let exact = values.iter().rfind(|(name, _)| *name == input.name);
    exact.or(values.iter().rfind(|(name, _)| input.goes_by(name))).map(|(_, text)| text.as_str())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::Vars;
    use crate::domain::bkn::{Kind, Network, Place, Property};
    use crate::domain::skill::{Action, Package, Skill};

    const LINE: &str =
        "URL={{TOOL_BACKEND_PUBLIC_URL}} ID=<id> N=<integer> MODE='a b' python go.py --note=<note>";

    /// The inputs that a policy's proposal gives for the instance `A`, or the outcome and the reason.
    fn judged(entry_shell: &str, inputs: Value) -> String {
        let mut package = Package::default();
        package.insert(
            "SKILL.md".into(),
            format!("---\nname: s\ndescription: d\n---\nEntry shell: {LINE}").into(),
        );
        package.insert("go.py".into(), Vec::new());
        let skill =
            Skill::read(package, "s", &Network::default(), &Vars::default(), &mut Vec::new())
                .unwrap();
        let contract = skill.contract.unwrap();
        let Action::EntryShell(line) = &contract.action else { panic!("not an entry shell") };
        let thing = ObjectType {
            id: "thing".into(),
            name: String::new(),
            description: String::new(),
            table: String::new(),
            properties: vec![Property::of_column("id", Kind::Text)],
            unread: Vec::new(),
            keys: vec!["id".into()],
            display_key: None,
            place: Place::default(),
        };
        let scope = json!({"thing": {"id": "A"}});
        let mut filling = Filling {
            working: contract.work_out(scope.as_object().unwrap()).unwrap(),
            inputs: Fields::new(),
            missing: Vec::new(),
            unanchored: Vec::new(),
        };
        let inputs = serde_json::from_value(inputs).unwrap();
        let proposal =
            Proposal { inputs, entry_shell: Some(entry_shell.to_owned()), ..Proposal::default() };
        match fill(&contract, line, Some(&thing), &proposal, &mut filling) {
            Ok(()) if filling.missing.is_empty() => Value::from(filling.inputs).to_string(),
            Ok(()) => {
                let reason = crate::domain::protocol::Reason::NeedsInput { names: filling.missing };
                format!("needs_input {}", Text::from(reason))
            }
            Err(why) => format!("blocked {why}"),
        }
    }

    fn filled_line() -> String {
        LINE.replace("<id>", "A").replace("<integer>", "5").replace("<note>", "'x; y'")
    }

    #[test]
    fn a_policy_fills_slots_by_the_line_or_by_inputs() {
        for (line, inputs) in [
            (filled_line(), json!({})),
            (
                filled_line().replace("python", "python3").replace("'a b'", "\"a b\""),
                json!({"n": 5}),
            ),
            (LINE.to_owned(), json!({"integer": "5", "note": "x; y"})),
            (String::new(), json!({"id": "A", "n": 5, "note": "x; y"})),
        ] {
            assert_eq!(judged(&line, inputs), r#"{"id":"A","n":5,"note":"x; y"}"#, "{line}");
        }
        assert_eq!(judged(LINE, json!({})), "needs_input It needs a value for n, note.");
    }

    #[test]
    fn a_line_that_differs_outside_its_slots_is_refused() {
        for (old, new) in [
            ("{{TOOL_BACKEND_PUBLIC_URL}}", "elsewhere"),
            ("ID=A", "ID=B"),
            ("N=5", "N=five"),
            ("N=5", "N=5 EXTRA=1"),
            ("'a b'", "c"),
            ("python", "perl"),
            ("go.py", "goXpy"),
            ("'x; y'", "x; y"),
            ("'x; y'", "x --force"),
            ("'x; y'", "$(x)"),
            ("'x; y'", "x\ny"),
            ("'x; y'", "x\0"),
            (" --note='x; y'", ""),
        ] {
            let verdict = judged(&filled_line().replace(old, new), json!({}));
            assert!(verdict.starts_with("blocked"), "{new}: {verdict}");
        }
        for inputs in [json!({"n": 6}), json!({"id": "B"}), json!({"mode": "c"})] {
            assert!(judged(&filled_line(), inputs).starts_with("blocked"));
        }
    }
}
