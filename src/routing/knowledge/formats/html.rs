//! The text of a web page, without its scripts, styles, menus and what is struck out.

use encoding_rs::{Encoding, UTF_8};
use html5gum::{DefaultEmitter, Token, Tokenizer};

use super::{Contents, Flow, Unread, text};

const UNSEEN: &str = "script style template noscript iframe nav svg del s strike";
const BLOCKS: &str = "address article aside blockquote body caption dd details div dl dt figcaption \
    footer form header hr li main ol option p section summary ul";
/// How far into the file its `<meta>` may name the encoding.
const HEAD: usize = 8 << 10;

fn tokens(html: &[u8]) -> impl Iterator<Item = Token> {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    Tokenizer::new_with_emitter(html, emitter).flatten()
}

fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    tokens(&bytes[..bytes.len().min(HEAD)]).find_map(|token| {
        let Token::StartTag(tag) = token else { return None };
        let attribute = |name: &str| tag.attributes.get(name.as_bytes());
        let value = attribute("charset").or(attribute("content"))?.to_ascii_lowercase();
        let value = String::from_utf8(value).ok().filter(|_| tag.name.as_slice() == b"meta")?;
        // A file in which the tag could be read is not UTF-16, whatever it says.
        Encoding::for_label(value.rsplit("charset=").next()?.as_bytes())
            .map(Encoding::output_encoding)
    })
}

fn is_among(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

pub fn read(bytes: &[u8]) -> Result<Contents, Unread> {
    let html = text::decode(bytes, declared_encoding(bytes).unwrap_or(UTF_8))?;
    let (mut flow, mut unseen, mut keeps_lines) = (Flow::default(), 0_usize, false);
    for token in tokens(html.as_bytes()) {
        let (name, starts) = match &token {
            Token::StartTag(tag) => (String::from_utf8_lossy(&tag.name), true),
            Token::EndTag(tag) => (String::from_utf8_lossy(&tag.name), false),
            Token::String(text) if unseen == 0 => {
                for letter in String::from_utf8_lossy(text).chars() {
                    match letter.is_whitespace() && !keeps_lines {
                        true => flow.space(),
                        false => flow.text.push(letter),
                    }
                }
                continue;
            }
            _ => continue,
        };
        match &*name {
            name if is_among(UNSEEN, name) => match &token {
                Token::StartTag(tag) => unseen += usize::from(!tag.self_closing),
                _ => unseen = unseen.saturating_sub(1),
            },
            _ if unseen > 0 => {}
            "title" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => {
                // Old pages are laid out as one table, whose cells hold whole sections.
                flow.open_cells = 0;
                flow.flush()?;
                flow.level = starts.then(|| name[1..].parse().unwrap_or(1));
            }
            // A cell's end tag may be left out, so its row ends it.
            "tr" | "table" => {
                flow.open_cells = 0;
                flow.flush()?;
            }
            "td" | "th" if starts => flow.start_cell(),
            "br" if flow.level.is_some() || flow.open_cells > 0 => flow.space(),
            "sup" if starts => flow.text.push('^'),
            "br" => flow.text.push('\n'),
            "pre" => {
                keeps_lines = starts;
                flow.end_paragraph()?;
            }
            name if is_among(BLOCKS, name) => flow.end_paragraph()?,
            _ => {}
        }
    }
    flow.finish()
}
