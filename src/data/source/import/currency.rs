//! Currency signs and codes, beside a number or in a header.

use std::borrow::Cow;

/// Each sign or name, and the currencies that it may stand for.
const SIGNS: [(&str, &[&str]); 26] = [
    ("$", &["USD", "CAD", "AUD", "NZD", "SGD", "HKD", "TWD", "MXN"]),
    ("US$", &["USD"]),
    ("C$", &["CAD"]),
    ("A$", &["AUD"]),
    ("HK$", &["HKD"]),
    ("NT$", &["TWD"]),
    ("R$", &["BRL"]),
    ("€", &["EUR"]),
    ("£", &["GBP"]),
    ("¥", &["JPY", "CNY"]),
    ("￥", &["JPY", "CNY"]),
    ("₹", &["INR"]),
    ("₩", &["KRW"]),
    ("₽", &["RUB"]),
    ("₺", &["TRY"]),
    ("₫", &["VND"]),
    ("฿", &["THB"]),
    ("zł", &["PLN"]),
    ("Kč", &["CZK"]),
    ("kr", &["SEK", "NOK", "DKK"]),
    ("RMB", &["CNY"]),
    ("元", &["CNY"]),
    ("円", &["JPY"]),
    ("美元", &["USD"]),
    ("欧元", &["EUR"]),
    ("日元", &["JPY"]),
];
/// Those that have no sign above.
const CODES: [&str; 8] = ["CHF", "HUF", "RON", "ZAR", "AED", "MYR", "IDR", "PHP"];

/// The currencies that a mark may stand for. None if it is no currency's.
fn meanings(mark: &str) -> Option<&'static [&'static str]> {
    let by_sign = SIGNS.iter().find(|(sign, _)| *sign == mark).map(|(_, codes)| *codes);
    let mut codes = SIGNS.iter().flat_map(|(_, codes)| *codes).chain(&CODES);
    by_sign.or_else(|| codes.find(|code| **code == mark).map(std::slice::from_ref))
}

/// Whether both may be the same currency, as `$` and `USD` may.
pub fn agree(mark: &str, other: &str) -> bool {
    let of = |mark: &str| meanings(mark).or(meanings(&mark.to_uppercase())).unwrap_or_default();
    mark.eq_ignore_ascii_case(other) || of(mark).iter().any(|code| of(other).contains(code))
}

/// A cell without the mark that stands before or after its digits, and that mark.
pub fn split(text: &str) -> (Cow<'_, str>, Option<&str>) {
    // Nearly every cell of a large file ends here.
    if let [b'0'..=b'9'] | [b'0'..=b'9', .., b'0'..=b'9'] = text.as_bytes() {
        return (text.into(), None);
    }
    let is_digit = |c: char| c.is_ascii_digit();
    let before = text.split(is_digit).next().unwrap_or_default();
    let after = text.rsplit(is_digit).next().unwrap_or_default();
    let mark = [before, after]
        .into_iter()
        .map(|end| end.trim_matches(|c: char| c.is_whitespace() || "-−–+()".contains(c)))
        .find(|mark| !mark.is_empty() && meanings(mark).is_some());
    match mark.and_then(|mark| text.split_once(mark)) {
        Some((head, tail)) => (format!("{}{}", head.trim_end(), tail.trim_start()).into(), mark),
        None => (text.into(), None),
    }
}

/// The mark in a header such as `Unit price (¥)`, `Price/€` or `Price USD`.
pub fn in_header(header: &str) -> Option<&str> {
    let mut words = header.split(|c: char| c.is_whitespace() || "()[]（）/,:_-".contains(c));
    let mut letters = header.matches(|c: char| !c.is_alphanumeric());
    words.find(|word| meanings(word).is_some()).or(letters.find(|sign| meanings(sign).is_some()))
}

/// Whether a column under this header says which currency its row's prices are in.
pub fn is_heading(header: &str) -> bool {
    let header = header.to_lowercase();
    ["currency", "crcy", "währung", "devise", "币种", "币别", "货币"]
        .iter()
        .any(|word| header.contains(word))
}

#[test]
fn fuzz() {
    crate::support::fuzz::run(&["$1.65", "(€ 5,00)", "12元", "US$-3", "Price (¥)"], |text| {
        (split(text).0.len(), in_header(text).is_some())
    });
}
