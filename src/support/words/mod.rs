//! Text for people: the language in use, its catalogue, and outside text made safe to print.

mod text;

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Display;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use include_dir::{Dir, include_dir};

pub(crate) use text::text;
pub use text::{Text, ToText, as_stored};

static CHINESE_FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/assets/locales/zh");
static CHINESE_IN_USE: AtomicBool = AtomicBool::new(false);

tokio::task_local! {
    /// The language of whoever a server is answering.
    static READER: Language;
}

/// English text to Chinese. A test proves that the files parse and cover every `tr!`.
static CHINESE: LazyLock<HashMap<String, String>> = LazyLock::new(|| {
    CHINESE_FILES
        .files()
        .filter_map(|file| serde_yaml::from_slice::<HashMap<String, String>>(file.contents()).ok())
        .flatten()
        .collect()
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Language {
    #[value(name = "en", alias = "en-US", alias = "en_US")]
    English,
    #[value(name = "zh", alias = "zh-CN", alias = "zh_CN")]
    Chinese,
}

impl Language {
    pub fn of_locale() -> Self {
        Self::of_tag(&sys_locale::get_locale().unwrap_or_default())
    }

    /// Of a tag such as `zh-CN`, or of the first in a list of them.
    pub fn of_tag(tag: &str) -> Self {
        if tag.to_lowercase().starts_with("zh") { Self::Chinese } else { Self::English }
    }

    pub fn tag(self) -> &'static str {
        if self == Self::Chinese { "zh" } else { "en" }
    }

    pub fn current() -> Self {
        let is_chinese = CHINESE_IN_USE.load(Ordering::Relaxed);
        READER.try_get().unwrap_or(if is_chinese { Self::Chinese } else { Self::English })
    }

    /// Does `work` for a reader of this language, whatever the process's own is.
    pub async fn during<T>(self, work: impl Future<Output = T>) -> T {
        READER.scope(self, work).await
    }

    /// As [`Self::during`], for work that awaits nothing.
    pub fn within<T>(self, work: impl FnOnce() -> T) -> T {
        READER.sync_scope(self, work)
    }

    pub fn activate(self) {
        CHINESE_IN_USE.store(self == Self::Chinese, Ordering::Relaxed);
    }
}

pub fn translate(english: &str) -> &str {
    match Language::current() {
        Language::English => english,
        Language::Chinese => CHINESE.get(english).map_or(english, String::as_str),
    }
}

/// A state, an outcome or another fixed value. In English it is the spelling that JSON and the
/// flags use, such as `needs_approval`.
pub fn name_of(value: impl Display) -> String {
    static NAMES: LazyLock<HashMap<String, String>> = LazyLock::new(|| {
        serde_yaml::from_str(include_str!("../../../assets/locales/values.zh.yaml"))
            .unwrap_or_default()
    });
    let spelling = value.to_string();
    match Language::current() {
        Language::English => spelling,
        Language::Chinese => NAMES.get(&spelling).cloned().unwrap_or(spelling),
    }
}

/// The reader's half of a name or description that is written `English / 中文`.
pub fn localized(text: &str) -> &str {
    let is_chinese = |part: &str| part.contains(|letter| matches!(letter, '\u{4e00}'..='\u{9fff}'));
    match text.rsplit_once(" / ").filter(|(en, zh)| !is_chinese(en) && is_chinese(zh)) {
        Some((_, zh)) if Language::current() == Language::Chinese => zh,
        Some((en, _)) => en,
        None => text,
    }
}

/// Fills each `{name}` in one pass, so braces inside a value stay as they are.
pub fn fill(template: &str, values: &[(&str, String)]) -> String {
    let mut parts = template.split('{');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let slot = part.split_once('}').and_then(|(name, rest)| {
            values.iter().find(|(known, _)| *known == name).map(|(_, value)| (value, rest))
        });
        match slot {
            Some((value, rest)) => text.extend([value, rest]),
            None => text.extend(["{", part]),
        }
    }
    text
}

/// Translated text: `tr!("{count} rows in {table}", count = rows.len(), table)`.
macro_rules! tr {
    ($text:literal $(, $name:ident $(= $value:expr)?)* $(,)?) => {
        $crate::support::words::fill(
            $crate::support::words::translate($text),
            &[$((stringify!($name), $crate::support::words::tr!(@value $name $($value)?))),*],
        )
    };
    (@value $name:ident) => { $name.to_string() };
    (@value $name:ident $value:expr) => { $value.to_string() };
}
pub(crate) use tr;

/// One line of outside text, without the characters that steer a terminal or reorder its text.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return Cow::Borrowed(text);
    }
    let replace = |c| match c {
        '\t' | '\n' | '\r' => ' ',
        c if steers(c) => '\u{fffd}',
        c => c,
    };
    Cow::Owned(text.chars().map(replace).collect())
}

/// CSV with a byte-order mark, without which Excel garbles text that is not ASCII.
pub fn spreadsheet(
    header: impl IntoIterator<Item = impl AsRef<[u8]>>,
    rows: impl Iterator<Item = impl IntoIterator<Item = String>>,
) -> anyhow::Result<String> {
    // A leading apostrophe keeps a spreadsheet from running the cell as a formula.
    let inert = |cell: String| match printable(&cell) {
        cell if cell.trim_start().starts_with(['=', '+', '-', '@']) => format!("'{cell}"),
        cell => cell.into_owned(),
    };
    let mut writer = csv::Writer::from_writer("\u{feff}".as_bytes().to_vec());
    writer.write_record(header)?;
    for row in rows {
        writer.write_record(row.into_iter().map(inert))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// The one among `known` that `name` is probably a misspelling of.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
    let best = known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    best.filter(|best| likeness(best) > 0.85)
}

/// The remedy for a name that is not among the `known` ones.
pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Text {
    const LISTED: usize = 12;
    let known: Vec<&str> = known.into_iter().collect();
    match nearest(name, known.iter().copied()) {
        Some(nearest) => text!("did you mean `{nearest}`?", nearest),
        None if known.is_empty() => text!("none is defined"),
        None if known.len() <= LISTED => text!("use one of: {names}", names = known.join(", ")),
        None => text!("use one of: {names}", names = (known[..LISTED].join(", ") + ", …")),
    }
}

/// An estimate, for where no server has counted: tokenizers differ by model.
pub fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(4) as u64
}
