//! The text of a PDF, page by page. lopdf parses, decrypts and decodes.
//! Its own `extract_text` ignores where text is put, and so runs words and table cells together.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Instant;

use lopdf::content::Content;
use lopdf::{Dictionary, Document, Error, LoadOptions, Object, ObjectId};

use super::pdf_font::{Font, array};
use super::{Block, Contents, MAX_TEXT, Unread};
use crate::routing::search::is_cjk;

const MAX_STREAM: usize = super::MAX_BYTES as usize;
/// In bytes: the most that packing and encrypting make of nothing.
const EMPTY_STREAM: usize = 48;
/// Of forms within forms, of saved states, and of a page's ancestors.
const MAX_DEPTH: usize = 64;
/// In ems: a gap that parts two words, or two Chinese cells; a step to a new line, and to a new paragraph.
const WORD_GAP: f32 = 0.15;
const CJK_GAP: f32 = 0.6;
const LINE_STEP: f32 = 0.6;
const PARAGRAPH_STEP: f32 = 2.4;

/// `[a b c d e f]`, as in the PDF specification.
type Matrix = [f32; 6];
const IDENTITY: Matrix = [1.0, 0.0, 0.0, 1.0, 0.0, 0.0];

fn times([a, b, c, d, e, f]: Matrix, by: Matrix) -> Matrix {
    let turn = |x: f32, y: f32| (x * by[0] + y * by[2], x * by[1] + y * by[3]);
    let ((a, b), (c, d), (e, f)) = (turn(a, b), turn(c, d), turn(e, f));
    [a, b, c, d, e + by[4], f + by[5]]
}

fn moved(matrix: Matrix, x: f32, y: f32) -> Matrix {
    times([1.0, 0.0, 0.0, 1.0, x, y], matrix)
}

fn numbers<'o>(objects: impl IntoIterator<Item = &'o Object>) -> Vec<f32> {
    objects.into_iter().filter_map(|object| object.as_float().ok()).collect()
}

impl From<Error> for Unread {
    fn from(error: Error) -> Self {
        match error {
            Error::Decryption(_) | Error::InvalidPassword => Self::Encrypted,
            Error::Decompress(lopdf::DecompressError::MemoryLimitExceeded { .. }) => Self::TooLarge,
            _ => Self::Broken,
        }
    }
}

pub fn read(bytes: &[u8], deadline: Instant) -> Result<Contents, Unread> {
    let options = LoadOptions::with_max_decompressed_size(MAX_STREAM);
    let document = Document::load_mem_with_options(bytes, options)?;
    // One that only restricts copying or printing has been opened with the empty password.
    if document.trailer.has(b"Encrypt") && !document.was_encrypted() {
        return Err(Unread::Encrypted);
    }
    let (mut contents, mut fonts) = (Contents::default(), HashMap::new());
    for (number, id) in document.get_pages() {
        let mut page = Page {
            document: &document,
            fonts: &mut fonts,
            deadline,
            text: String::new(),
            end: None,
            has_picture: false,
        };
        let drawn = content_of(&document, id)
            .and_then(|content| page.draw(&content, resources_of(&document, id), Pen::new(), 0));
        let is_whole = match drawn {
            Ok(()) => true,
            Err(Unread::Broken) => false,
            Err(why) => return Err(why),
        };
        let lost = page.text.matches('\u{fffd}').count();
        let letters = page.text.chars().filter(|c| c.is_alphanumeric()).count();
        if !is_whole || lost > letters || (letters == 0 && page.has_picture) {
            contents.unread_pages.push(number);
        }
        if lost <= letters {
            contents.blocks.push(Block::Page(number));
            contents.add_lines(&page.text)?;
        }
    }
    if document.page_iter().next().is_none() { Err(Unread::Broken) } else { Ok(contents) }
}

fn dictionary<'d>(
    document: &'d Document,
    of: &'d Dictionary,
    key: &[u8],
) -> Option<&'d Dictionary> {
    of.get_deref(key, document).ok()?.as_dict().ok()
}

/// lopdf passes over a stream that is missing or damaged, and the page would look blank.
fn content_of(document: &Document, page: ObjectId) -> Result<Vec<u8>, Unread> {
    let (content, mut stored) = (document.get_page_content_with_limit(page, MAX_STREAM)?, 0);
    for id in document.get_page_contents(page) {
        stored = stored.max(document.get_object(id)?.as_stream()?.content.len());
    }
    let is_lost = content.trim_ascii().is_empty() && stored > EMPTY_STREAM;
    if is_lost { Err(Unread::Broken) } else { Ok(content) }
}

/// Its own, or those that it inherits.
fn resources_of(document: &Document, page: ObjectId) -> Option<&Dictionary> {
    let page = document.get_dictionary(page).ok();
    std::iter::successors(page, |node| dictionary(document, node, b"Parent"))
        .take(MAX_DEPTH)
        .find_map(|node| dictionary(document, node, b"Resources"))
}

/// The part of the graphics state that places text.
#[derive(Clone)]
struct Pen<'d> {
    to_page: Matrix,
    line: Matrix,
    at: Matrix,
    font: Option<Rc<Font<'d>>>,
    size: f32,
    leading: f32,
    letter_spacing: f32,
    word_spacing: f32,
    stretch: f32,
}

impl Pen<'_> {
    fn new() -> Self {
        Self {
            to_page: IDENTITY,
            line: IDENTITY,
            at: IDENTITY,
            font: None,
            size: 1.0,
            leading: 0.0,
            letter_spacing: 0.0,
            word_spacing: 0.0,
            stretch: 1.0,
        }
    }

    fn start_line(&mut self, line: Matrix) {
        (self.line, self.at) = (line, line);
    }

    fn advance(&mut self, by: f32) {
        self.at = moved(self.at, by * self.stretch, 0.0);
    }

    /// From ems at the pen to the page.
    fn place(&self) -> Matrix {
        times([self.size, 0.0, 0.0, self.size, 0.0, 0.0], times(self.at, self.to_page))
    }
}

struct Page<'d, 'f> {
    document: &'d Document,
    /// Pages share their fonts, and one with a Chinese character map is slow to read.
    fonts: &'f mut HashMap<*const Dictionary, Rc<Font<'d>>>,
    deadline: Instant,
    text: String,
    /// Where on the page the last text ended.
    end: Option<(f32, f32)>,
    has_picture: bool,
}

impl<'d> Page<'d, '_> {
    fn draw(
        &mut self,
        content: &[u8],
        resources: Option<&'d Dictionary>,
        mut pen: Pen<'d>,
        depth: usize,
    ) -> Result<(), Unread> {
        let (document, mut saved) = (self.document, Vec::new());
        let resource = |kind: &[u8], name: Option<&Object>| {
            let named = dictionary(document, resources?, kind)?;
            named.get_deref(name?.as_name().ok()?, document).ok()
        };
        for operation in Content::decode_iter(content) {
            let operation = operation?;
            if Instant::now() > self.deadline {
                return Err(Unread::TooSlow);
            } else if self.text.len() > MAX_TEXT {
                return Err(Unread::TooMuchText);
            }
            let (operator, operands) = (operation.operator.as_str(), &operation.operands);
            match (operator, numbers(operands).as_slice()) {
                ("q", _) if saved.len() < MAX_DEPTH => saved.push(pen.clone()),
                ("Q", _) => pen = saved.pop().unwrap_or(pen),
                ("cm", &[a, b, c, d, e, f]) => pen.to_page = times([a, b, c, d, e, f], pen.to_page),
                ("BT", _) => pen.start_line(IDENTITY),
                ("Tm", &[a, b, c, d, e, f]) => pen.start_line([a, b, c, d, e, f]),
                ("Td", &[x, y]) => pen.start_line(moved(pen.line, x, y)),
                ("TD", &[x, y]) => {
                    pen.leading = -y;
                    pen.start_line(moved(pen.line, x, y));
                }
                ("T*" | "'" | "\"", _) => {
                    pen.start_line(moved(pen.line, 0.0, -pen.leading));
                    self.show(operands.last(), &mut pen);
                }
                ("TL", &[leading]) => pen.leading = leading,
                ("Tc", &[spacing]) => pen.letter_spacing = spacing,
                ("Tw", &[spacing]) => pen.word_spacing = spacing,
                ("Tz", &[percent]) => pen.stretch = percent / 100.0,
                ("Tf", &[size]) => {
                    let font = resource(b"Font", operands.first());
                    pen.font = font.and_then(|font| Some(self.font(font.as_dict().ok()?)));
                    pen.size = size;
                }
                ("Tj" | "TJ", _) => self.show(operands.last(), &mut pen),
                ("Do", _) => {
                    let object = resource(b"XObject", operands.first());
                    self.draw_object(object, resources, pen.clone(), depth)?;
                }
                // An inline image, or a curve: letters may be drawn as outlines.
                ("BI" | "c", _) => self.has_picture = true,
                _ => {}
            }
        }
        Ok(())
    }

    fn font(&mut self, font: &'d Dictionary) -> Rc<Font<'d>> {
        let read = || Rc::new(Font::read(self.document, font));
        Rc::clone(self.fonts.entry(std::ptr::from_ref(font)).or_insert_with(read))
    }

    /// An image, or a form, which is content that is kept apart from the page.
    fn draw_object(
        &mut self,
        object: Option<&'d Object>,
        resources: Option<&'d Dictionary>,
        mut pen: Pen<'d>,
        depth: usize,
    ) -> Result<(), Unread> {
        let form = object.and_then(|object| object.as_stream().ok()).filter(|stream| {
            stream.dict.get(b"Subtype").and_then(Object::as_name).is_ok_and(|kind| kind == b"Form")
        });
        let Some(form) = form else {
            self.has_picture = true;
            return Ok(());
        };
        if depth == MAX_DEPTH {
            return Err(Unread::Broken);
        }
        let matrix = numbers(array(self.document, &form.dict, b"Matrix")).try_into();
        pen.to_page = times(matrix.unwrap_or(IDENTITY), pen.to_page);
        let resources = dictionary(self.document, &form.dict, b"Resources").or(resources);
        self.draw(&form.get_plain_content_with_limit(MAX_STREAM)?, resources, pen, depth + 1)
    }

    /// A string, or an array of strings and of the steps between them.
    fn show(&mut self, shown: Option<&Object>, pen: &mut Pen<'d>) {
        match shown {
            Some(Object::String(codes, _)) => self.write(codes, pen),
            Some(Object::Array(parts)) => {
                for part in parts {
                    match part.as_float() {
                        Ok(thousandths) => pen.advance(-thousandths / 1000.0 * pen.size),
                        Err(_) => self.show(Some(part), pen),
                    }
                }
            }
            _ => {}
        }
    }

    fn write(&mut self, codes: &[u8], pen: &mut Pen<'d>) {
        let Some(font) = pen.font.clone() else { return self.text.push('\u{fffd}') };
        let text = font.text(codes);
        let Some(first) = text.chars().next() else { return };
        self.text.push_str(self.gap_before(first, pen.place()));
        self.text.push_str(&text);
        let (ems, shapes) = font.measure(codes, &text);
        let spaces = if shapes == codes.len() { text.matches(' ').count() } else { 0 };
        let spacing = shapes as f32 * pen.letter_spacing + spaces as f32 * pen.word_spacing;
        pen.advance(ems * pen.size + spacing);
        let [.., x, y] = pen.place();
        self.end = Some((x, y));
    }

    /// A PDF need not hold spaces or line ends. They are read off the step from the last text to this.
    fn gap_before(&self, next: char, [a, b, c, d, x, y]: Matrix) -> &'static str {
        let Some(((end_x, end_y), last)) = self.end.zip(self.text.chars().next_back()) else {
            return "";
        };
        let (dx, dy, area) = (x - end_x, y - end_y, a * d - b * c);
        let (along, across) = ((dx * d - dy * c) / area, ((dy * a - dx * b) / area).abs());
        let word_gap = if is_cjk(last) && is_cjk(next) { CJK_GAP } else { WORD_GAP };
        if across > PARAGRAPH_STEP {
            "\n\n"
        } else if across > LINE_STEP {
            "\n"
        } else if (along > word_gap || along < -1.0) && last != ' ' && next != ' ' {
            " "
        } else {
            ""
        }
    }
}
