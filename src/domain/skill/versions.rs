//! Ranges of versions, such as `>=3.10` or `>=1.0, <2`. A bound compares only as many parts as it has.

pub fn is_range(text: &str) -> bool {
    text.split(',').all(|bound| split(bound).is_some())
}

pub fn within(version: &str, range: &str) -> bool {
    range.split(',').filter_map(split).all(|(relation, wanted)| {
        let mut here = numbers(version);
        here.resize(wanted.len(), 0);
        let sign = match here.cmp(&wanted) {
            std::cmp::Ordering::Less => '<',
            std::cmp::Ordering::Equal => '=',
            std::cmp::Ordering::Greater => '>',
        };
        relation.contains(sign)
    })
}

fn split(bound: &str) -> Option<(&str, Vec<u64>)> {
    let (relation, version) = bound.split_at(bound.find(|c: char| c.is_ascii_digit())?);
    let relation = Some(relation.trim()).filter(|relation| !relation.is_empty()).unwrap_or("=");
    ["<", "<=", "=", "==", ">=", ">"].contains(&relation).then(|| (relation, numbers(version)))
}

fn numbers(version: &str) -> Vec<u64> {
    version.trim().split(['.', '+', '-']).map_while(|part| part.parse().ok()).collect()
}

#[test]
fn fuzz() {
    crate::support::fuzz::run(&[">=1.0, <2", "=1.0.0+2", "3.11.2"], |text| {
        (is_range(text), within("1.2", text), within(text, ">1"))
    });
}
