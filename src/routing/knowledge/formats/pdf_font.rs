//! What a PDF font's codes stand for, and how wide each is.

use std::collections::HashMap;

use lopdf::{Dictionary, Document, Encoding, Object};
use unicode_normalization::UnicodeNormalization;

use crate::routing::search::is_cjk;

/// In ems, where a font does not say.
const USUAL_WIDTH: f32 = 0.5;
/// Radicals that fonts give in place of the characters below them, and that NFKC leaves alone.
const RADICALS: &str = "⺠⻄⻅⻆⻉⻋⻓⻔⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻨⻩⻬⻮⻰";
const LOOKALIKES: &str = "民西见角贝车长门青韦页风飞食马骨鬼鱼鸟麦黄齐齿龙";

pub struct Font<'d> {
    /// None if nothing in the file says which letters its shapes are.
    encoding: Option<Encoding<'d>>,
    widths: Widths,
}

enum Widths {
    /// In ems, by codes of so many bytes.
    Listed { code_bytes: usize, by_code: HashMap<u16, f32>, other: f32 },
    /// A font that the reader's system supplies.
    Guessed,
}

pub fn array<'d>(document: &'d Document, of: &'d Dictionary, key: &[u8]) -> Vec<&'d Object> {
    let items = of.get_deref(key, document).and_then(Object::as_array).into_iter().flatten();
    items.filter_map(|item| Some(document.dereference(item).ok()?.1)).collect()
}

impl<'d> Font<'d> {
    pub fn read(document: &'d Document, font: &'d Dictionary) -> Self {
        let limit = super::MAX_BYTES as usize;
        let encoding = font.get_font_encoding_with_limit(document, limit).ok();
        let descendants = array(document, font, b"DescendantFonts");
        let Some(composite) = descendants.first().and_then(|font| font.as_dict().ok()) else {
            return Self { encoding, widths: simple_widths(document, font) };
        };
        let name = font.get_deref(b"Encoding", document).and_then(Object::as_name);
        let is_identity = name.is_ok_and(|name| name.starts_with(b"Identity"));
        Self {
            // lopdf's last resort is a Latin encoding, which would turn these codes into gibberish.
            encoding: encoding.filter(|encoding| !matches!(encoding, Encoding::OneByteEncoding(_))),
            widths: if is_identity {
                composite_widths(document, composite)
            } else {
                Widths::Guessed
            },
        }
    }

    pub fn text(&self, codes: &[u8]) -> String {
        let code_bytes = match (&self.encoding, &self.widths) {
            (Some(Encoding::OneByteEncoding(_) | Encoding::Differences(_)), _) => 1,
            (_, Widths::Listed { code_bytes, .. }) => *code_bytes,
            (_, Widths::Guessed) => return self.decode(codes).chars().map(plain_letters).collect(),
        };
        codes.chunks(code_bytes).map(|code| text_of_shape(&self.decode(code))).collect()
    }

    /// A code with no letter leaves a mark. Dropped in silence, a minus sign would change a figure.
    fn decode(&self, codes: &[u8]) -> String {
        let text = self.encoding.as_ref().and_then(|encoding| match encoding {
            // Such as GBK-EUC-H, which older Chinese programs write.
            Encoding::SimpleEncoding(name) if name.starts_with(b"GB") => {
                Some(encoding_rs::GB18030.decode_without_bom_handling(codes).0.into_owned())
            }
            Encoding::UnicodeMapEncoding(_) => encoding.bytes_to_string(codes).ok(),
            _ => encoding.bytes_to_string(codes).ok().filter(|text| !text.is_empty()),
        });
        text.unwrap_or_else(|| "\u{fffd}".repeat(codes.len().div_ceil(2)))
    }

    /// In ems, with the number of shapes that `codes` draws.
    pub fn measure(&self, codes: &[u8], text: &str) -> (f32, usize) {
        let Widths::Listed { code_bytes, by_code, other } = &self.widths else {
            let columns = unicode_width::UnicodeWidthStr::width(text);
            return (columns as f32 * USUAL_WIDTH, text.chars().count());
        };
        let width = |code: &[u8]| {
            let code = code.iter().fold(0, |high, low| high << 8 | u16::from(*low));
            by_code.get(&code).unwrap_or(other)
        };
        (codes.chunks(*code_bytes).map(width).sum(), codes.len() / code_bytes)
    }
}

/// For a Chinese character, macOS lists every code point that looks like it.
fn text_of_shape(listed: &str) -> String {
    let text: String = listed.chars().map(plain_letters).collect();
    let repeated = text.chars().next().filter(|first| text.chars().all(|c| c == *first));
    repeated.filter(|letter| is_cjk(*letter)).map_or(text, String::from)
}

/// What a person would type for it. NFKC of all the text would also turn 10² into 102.
fn plain_letters(letter: char) -> String {
    match letter {
        // Ligatures, and radicals and variants that look like ordinary characters.
        '\u{fb00}'..='\u{fb06}' | '\u{2f00}'..='\u{2fdf}' | '\u{f900}'..='\u{faff}' => {
            letter.nfkc().collect()
        }
        '\u{2e80}'..='\u{2eff}' => {
            let mut pairs = RADICALS.chars().zip(LOOKALIKES.chars());
            pairs.find(|(radical, _)| *radical == letter).map_or(letter, |(_, plain)| plain).into()
        }
        // Word's bullet, in the Symbol font.
        '\u{f0b7}' => "•".into(),
        _ => letter.into(),
    }
}

fn simple_widths(document: &Document, font: &Dictionary) -> Widths {
    let first = font.get_deref(b"FirstChar", document).and_then(Object::as_i64).unwrap_or(0);
    let matrix = array(document, font, b"FontMatrix");
    let unit = matrix.first().and_then(|unit| unit.as_float().ok()).unwrap_or(0.001);
    let widths = array(document, font, b"Widths").into_iter();
    let widths = widths.map(|width| width.as_float().unwrap_or(0.0) * unit);
    let by_code: HashMap<u16, f32> = (first as u16..=u16::MAX).zip(widths).collect();
    match by_code.is_empty() {
        true => Widths::Guessed,
        false => Widths::Listed { code_bytes: 1, by_code, other: USUAL_WIDTH },
    }
}

/// `W` holds runs of `first [width ...]` and of `first last width`.
fn composite_widths(document: &Document, font: &Dictionary) -> Widths {
    let code = |object: &Object| object.as_float().unwrap_or(0.0) as u16;
    let ems = |object: &Object| object.as_float().unwrap_or(0.0) / 1000.0;
    let (runs, mut by_code) = (array(document, font, b"W"), HashMap::new());
    let mut rest = runs.as_slice();
    loop {
        rest = match rest {
            [first, Object::Array(widths), rest @ ..] => {
                by_code.extend((code(first)..=u16::MAX).zip(widths.iter().map(ems)));
                rest
            }
            [first, last, width, rest @ ..] => {
                by_code.extend((code(first)..=code(last)).map(|code| (code, ems(width))));
                rest
            }
            _ => break,
        };
    }
    let other = font.get_deref(b"DW", document).map_or(1.0, ems);
    Widths::Listed { code_bytes: 2, by_code, other }
}
