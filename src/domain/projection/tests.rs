use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

const PERIOD: Period = Period { today: Date(1000), horizon: 30 };

/// `ON_HAND FLOOR LEAD_TIME DAILY_USE`, then `+QTY@DAY` and `-QTY@DAY`, `~QTY@DAY` for an awaited
/// order, and `KEY*PER` for a component.
fn reading(text: &str) -> Reading {
    let words = Vec::from_iter(text.split(' '));
    let number = |word: &str| word.parse::<Decimal>().unwrap();
    let (mut supply, mut demand, mut reading) = (Vec::new(), Vec::new(), Reading::default());
    for word in &words[4..] {
        if let Some((key, per)) = word.split_once('*') {
            reading.components.push(Line(key.to_owned(), number(per)));
            continue;
        }
        let (qty, day) = word[1..].split_once('@').unwrap();
        let (qty, date) = (number(qty), Some(PERIOD.today.0 + day.parse::<i32>().unwrap()));
        let row = Dated { date, qty, key: Some((*word).into()), ..Dated::default() };
        match &word[..1] {
            "+" => supply.push(row),
            "-" => demand.push(row),
            _ => reading.orders.push(Booked {
                qty,
                due: date,
                is_awaited: true,
                ..Booked::default()
            }),
        }
    }
    let [on_hand, floor, daily_use] = [words[0], words[1], words[3]].map(number);
    let (lead_time, supply) = (words[2].parse().unwrap(), Some(supply));
    let figures = Figures { on_hand, floor, lead_time, daily_use, supply, demand };
    Reading { figures: Some(Ok(figures)), ..reading }
}

fn plant<K: ToString, T: AsRef<str>>(parts: impl IntoIterator<Item = (K, T)>) -> Plant {
    let mut plant = Plant { period: PERIOD, ..Plant::default() };
    plant.update(
        parts.into_iter().map(|(key, text)| (key.to_string(), reading(text.as_ref()))).collect(),
    );
    plant
}

/// `SHORT OUT NEED TOTAL LATE SPARE`.
fn ahead(plant: &Plant, key: &str) -> String {
    let day = |day: Option<i32>| day.map_or("-".to_owned(), |day| day.to_string());
    match Course::of(&plant.parts[key], PERIOD).map(|course| course.ahead()) {
        Ok(a) => format!(
            "{} {} {} {} {} {}",
            day(a.short_in),
            day(a.out_in),
            a.need,
            a.total,
            a.late,
            a.spare
        ),
        Err(why) => why.to_string(),
    }
}

fn stops(plant: &Plant, key: &str) -> Vec<String> {
    let mut pegging = Pegging::from([key.to_owned()]);
    while let wanted @ [_, ..] = &pegging.wanted()[..] {
        for key in wanted {
            pegging.take(key, &plant.parts[key], &Course::of(&plant.parts[key], PERIOD).unwrap());
        }
    }
    pegging.stops().iter().map(|(row, via)| format!("{} {}", via.join(">"), row.title())).collect()
}

#[test]
fn one_part_gives_these_figures() {
    for (part, expected) in [
        ("100 20 5 0", "- - 0 0 0 0"),
        ("15 80 5 0", "0 - 65 65 0 0"),
        ("100 20 5 10", "9 11 0 220 0 0"),
        ("100 20 9 10", "9 11 10 220 0 0"),
        ("100 20 99 10", "9 11 220 220 0 0"),
        // A date in the past is today, a day's movements are netted, and the last day counts.
        ("10 0 5 0 -15@-3", "0 0 5 5 0 0"),
        ("0 0 5 0 -15@3 +15@3", "- - 0 0 0 0"),
        ("0 0 5 0 -15@30 -7@31", "30 30 0 15 0 0"),
        // What comes too late is pulled in, and not ordered again.
        ("10 0 5 0 -30@3 +50@8", "3 3 0 0 20 30"),
        ("10 0 5 0 -30@3 +5@400", "3 3 15 15 5 0"),
        ("10 0 5 0 -30@3 ~20@2", "- - 0 0 0 0"),
        ("10 0 5 0 -30@3 +20@2 ~-20@0", "3 3 20 20 0 0"),
        ("0.3 0.1 2 0.1", "3 4 0 2.8 0 0"),
    ] {
        assert_eq!(ahead(&plant([("A", part)]), "A"), expected, "{part}");
    }
}

#[test]
fn each_order_gets_its_advice() {
    let plant = plant([("A", "0 0 5 0 -10@2 +10@4 -10@6 +10@6 -10@20 +10@9 +10@25 +10@40")]);
    let course = Course::of(&plant.parts["A"], PERIOD).unwrap();
    let advice = course.advice().map(|(_, advice)| advice.map_or("-", |one| one.action.as_str()));
    assert_eq!(Vec::from_iter(advice), ["pull_in", "-", "push_out", "cancel", "-"]);
}

#[test]
fn a_shortage_stops_only_the_orders_that_would_wait() {
    let plant = plant([
        ("bike", "5 5 2 0 -4@10 -4@20 -4@25 wheel*2"),
        ("cart", "0 0 1 0 -1@4 -1@28 wheel*4"),
        ("wheel", "0 0 3 0 spoke*10"),
        ("spoke", "125 0 7 0"),
    ]);
    assert_eq!(ahead(&plant, "spoke"), "15 15 0 195 0 0");
    // The second bicycle order is served from the floor.
    assert_eq!(stops(&plant, "spoke"), ["spoke>wheel>bike -4@25", "spoke>wheel>cart -1@28"]);
    let course = |key: &str| Course::of(&plant.parts[key], PERIOD).ok();
    let moved = movements(&plant.parts["wheel"], &course("wheel").unwrap(), course);
    let moved = moved.iter().map(|one| format!("{} {}", one.cause, one.level));
    assert_eq!(
        Vec::from_iter(moved),
        ["stock 0", "cart -4", "bike -12", "bike -20", "bike -28", "cart -32"]
    );
}

#[test]
fn a_loop_a_great_depth_and_a_huge_quantity_stop_only_their_own_parts() {
    let looped = plant([
        ("top", "0 0 0 0 -1@1 a*1 d*3"),
        ("a", "0 0 0 0 b*1"),
        ("b", "0 0 0 0 a*1 d*1"),
        ("c", "0 0 0 0 c*1"),
        ("d", "0 0 0 0"),
    ]);
    assert_eq!(ahead(&looped, "b"), "the bill of materials has a loop: a, b");
    assert_eq!(ahead(&looped, "c"), "the bill of materials has a loop: c");
    assert_eq!(ahead(&looped, "d"), "1 1 0 3 0 0");

    let chain = |per| plant((0..20_000).map(|n| (n, format!("0 0 0 0 -1@1 {}*{per}", n + 1))));
    assert_eq!(ahead(&chain(1), "99"), "1 1 0 100 0 0");
    assert_eq!(ahead(&chain(1), "19000"), "the bill of materials has more than 100 levels");
    assert_eq!(ahead(&chain(1000), "5"), "a quantity is over the limit of 10^15");
}

fn random_part(random: &mut Rng, components: std::ops::Range<usize>) -> String {
    let (stock, floor, lead) = (random.u8(..200), random.u8(..30), random.u8(..12));
    let mut text = format!("{stock} {floor} {lead} {}", random.u8(..6).saturating_sub(3));
    for _ in 0..random.u8(..6) {
        let sign = ["+", "-", "-", "~"][random.usize(..4)];
        text += &format!(" {sign}{}@{}", random.u8(1..90), random.i32(-5..40));
    }
    for _ in 0..random.usize(..4).min(components.len()) {
        text += &format!(" {}*{}", random.usize(components.clone()), random.u8(1..4));
    }
    text
}

/// A storekeeper who lives through each day, and orders whatever would be missing. It reads the
/// parts' text for itself, and counts in whole numbers.
fn simulate(parts: &[String]) -> Vec<String> {
    let mut wanted = vec![[0i64; 31]; parts.len()];
    let mut answers = Vec::new();
    for (place, text) in parts.iter().enumerate() {
        let words = Vec::from_iter(text.split(' '));
        let [mut shelf, floor, lead, daily] =
            [0, 1, 2, 3].map(|n| words[n].parse::<i64>().unwrap());
        let pair = |word: &str, sign| {
            word.split_once(sign)
                .map(|(a, b)| (a.parse::<i64>().unwrap(), b.parse::<i64>().unwrap()))
        };
        let dated = |signs: &str| {
            let rows = words[4..].iter().filter(|word| signs.contains(&word[..1]));
            Vec::from_iter(
                rows.map(|word| pair(&word[1..], '@').unwrap()).map(|(qty, day)| (day.max(0), qty)),
            )
        };
        // One entry for each unit that is on order, the earliest last.
        let mut units =
            Vec::from_iter(dated("+~").iter().flat_map(|(day, qty)| vec![*day; *qty as usize]));
        units.sort_by(|a, b| b.cmp(a));
        let (mut free, mut short, mut out, mut need, mut total, mut late) =
            (shelf, None, None, 0, 0, 0);
        for day in 0..=30 {
            let on = |signs| {
                dated(signs).iter().filter(|row| row.0 == day).map(|row| row.1).sum::<i64>()
            };
            let taken = on("-") + wanted[place][day as usize] + daily * day.min(1);
            (shelf, free) = (shelf + on("+~") - taken, free - taken);
            (short, out) =
                (short.or((shelf < floor).then_some(day)), out.or((shelf < 0).then_some(day)));
            while free < floor
                && let Some(due) = units.pop()
            {
                (free, late) = (free + 1, late + i64::from(due > day));
            }
            let ordered = (floor - free).max(0);
            (free, total, need) =
                (free + ordered, total + ordered, need + ordered * i64::from(day <= lead));
            for (component, per) in words[4..].iter().filter_map(|word| pair(word, '*')) {
                wanted[component as usize][(day - lead).max(0) as usize] += ordered * per;
            }
        }
        let [short, out] =
            [short, out].map(|day| day.map_or("-".to_owned(), |day| day.to_string()));
        answers.push(format!("{short} {out} {need} {total} {late} {}", units.len()));
    }
    answers
}

#[test]
fn it_equals_a_plain_simulation() {
    for seed in 0..300 {
        let random = &mut Rng::with_seed(seed);
        let parts = Vec::from_iter((0..12).map(|place| random_part(random, place + 1..12)));
        let plant = plant(parts.iter().enumerate().rev());
        let projected = (0..12).map(|place| ahead(&plant, &place.to_string()));
        assert_eq!(Vec::from_iter(projected), simulate(&parts), "seed {seed}");
    }
}

/// Lines may go any way, so loops come and go. Parts are added and removed.
#[test]
fn an_update_equals_a_projection_from_nothing() {
    for seed in 0..150 {
        let random = &mut Rng::with_seed(seed);
        let (mut texts, mut stored) = (BTreeMap::new(), BTreeMap::<String, Part>::new());
        for _ in 0..25 {
            let mut changed = BTreeMap::new();
            for _ in 0..random.u8(1..4) {
                let place = random.usize(..14);
                let below = if random.u8(..8) == 0 { 0 } else { place + 1 };
                let text = (random.u8(..8) > 0).then(|| random_part(random, below..14));
                changed.insert(place.to_string(), text.as_deref().map(reading).unwrap_or_default());
                texts.insert(place, text);
            }
            let mut some = Plant { period: PERIOD, ..Plant::default() };
            let lines = changed.values().flat_map(|reading| &reading.components);
            let mut wanted = Vec::from_iter(lines.map(|line| &line.0).chain(changed.keys()));
            while let Some(key) = wanted.pop() {
                if let Some(part) = stored.get(key).filter(|_| !some.parts.contains_key(key)) {
                    wanted.extend(part.components.iter().map(|line| &line.0));
                    some.parts.insert(key.clone(), part.clone());
                }
            }
            for key in some.update(changed.into_iter().collect()) {
                stored.insert(key.clone(), some.parts[&key].clone());
            }
            stored.retain(|_, part| *part != Part::default());
            let whole = plant(texts.iter().filter_map(|(key, text)| Some((key, text.as_ref()?))));
            assert_eq!(stored, BTreeMap::from_iter(whole.parts), "seed {seed}");
        }
    }
}
