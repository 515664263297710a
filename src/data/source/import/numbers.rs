//! Numbers as people write them: `13,75`, `1.234,5`, `1 200`.

use rust_decimal::Decimal;

use super::currency;
use crate::domain::expr::parse_decimal;
use crate::domain::protocol::DecimalMark::{self, Comma, Point};
use crate::domain::protocol::{Choice, Fault};
use crate::support::words::tr;

pub struct NumberStyle {
    /// From `--decimal`. It rules out the other reading.
    told: Option<DecimalMark>,
    /// The one mark that the file's unambiguous numbers use.
    shown: Option<DecimalMark>,
    /// `1.375` is a plain decimal, in a comma-separated file that does not show otherwise. Other files come from any locale.
    trusts_point: bool,
}

impl NumberStyle {
    pub fn of<'t>(
        texts: impl IntoIterator<Item = &'t str>,
        told: Option<DecimalMark>,
        separator: Option<u8>,
    ) -> Self {
        let (mut point, mut comma) = (false, false);
        for text in texts.into_iter().filter(|text| !is_digits(text)) {
            let text = &currency::split(text).0;
            if is_plain_decimal(text) {
                point = true;
                continue;
            }
            let (by_point, by_comma) =
                (reading(text, Point).is_some(), reading(text, Comma).is_some());
            point |= by_point && !by_comma;
            comma |= by_comma && !by_point;
        }
        let shown = (point != comma).then_some(if point { Point } else { Comma });
        Self { told, shown, trusts_point: !comma && separator == Some(b',') }
    }

    /// In one way or in two.
    pub fn could_read(&self, text: &str) -> bool {
        reading(text, Point).or(reading(text, Comma)).is_some()
    }

    pub fn read(&self, text: &str) -> Result<Decimal, Fault> {
        if (is_digits(text) || (self.told != Some(Comma) && is_plain_decimal(text)))
            && let Some(number) = parse_decimal(text)
        {
            return Ok(number);
        }
        if let Some(mark) = self.told {
            return reading(text, mark).ok_or_else(|| match mark {
                Point => tr!("`{text}` is not a number with a decimal point", text).into(),
                Comma => tr!("`{text}` is not a number with a decimal comma", text).into(),
            });
        }
        match (reading(text, Point), reading(text, Comma), self.shown) {
            (None, None, _) => Err(tr!(
                "`{text}` is not a number; write digits only, or leave the cell empty",
                text
            )
            .into()),
            (Some(number), None, _) | (None, Some(number), _) => Ok(number),
            (Some(number), _, Some(Point)) | (_, Some(number), Some(Comma)) => Ok(number),
            (Some(point), Some(comma), None)
                if point == comma || (self.trusts_point && !text.contains(',')) =>
            {
                Ok(point)
            }
            (Some(point), Some(comma), None) => {
                let (point, comma) = (point.normalize(), comma.normalize());
                let cause =
                    tr!("`{text}` could mean {one} or {other}", text, one = point, other = comma);
                Err(Fault::new(cause).settled_by([Point, Comma].map(Choice::Decimal)))
            }
        }
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Such as `12.5`, where the point cannot be a separator of thousands.
fn is_plain_decimal(text: &str) -> bool {
    text.split_once('.').is_some_and(|(whole, fraction)| {
        !whole.is_empty()
            && !matches!(fraction.len(), 0 | 3)
            && is_digits(whole)
            && is_digits(fraction)
    })
}

/// What `text` means if `mark` is its decimal mark.
fn reading(text: &str, mark: DecimalMark) -> Option<Decimal> {
    let (mark, thousands) = if mark == Point { ('.', ',') } else { (',', '.') };
    let text: String = text.chars().map(halfwidth).collect();
    // SAP writes `5-`, and accountants `(5)`.
    let negated = text
        .strip_prefix(['-', '−'])
        .or(text.strip_suffix('-'))
        .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
    let (sign, text) = match negated {
        Some(rest) => ("-", rest),
        None => ("", text.strip_prefix('+').unwrap_or(&text)),
    };
    let (text, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    let groups: Vec<&str> =
        whole.split([thousands, ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
    let well_grouped = match groups.as_slice() {
        // Two digits in the middle are the Indian style: 12,34,567.
        [first, middle @ .., last] => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && middle.iter().all(|group| matches!(group.len(), 2 | 3))
                && last.len() == 3
        }
        _ => true,
    };
    let whole = groups.concat();
    let digits = format!("{whole}{fraction}");
    let is_number =
        well_grouped && !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| parse_decimal(&format!("{sign}0{whole}.{fraction}0{exponent}")))?
}

/// A Chinese keyboard types `１２．５`.
fn halfwidth(c: char) -> char {
    if ('！'..='～').contains(&c) { char::from_u32(c as u32 - 0xfee0).unwrap_or(c) } else { c }
}

#[test]
fn fuzz() {
    crate::support::fuzz::run(
        &["1.234,5", "(1,234.50)", "1 000", "１２", "5-", "1e3", "12%"],
        |text| NumberStyle::of([text, "1,5"], None, Some(b';')).read(text),
    );
}
