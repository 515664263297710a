//! Text for people: the language in use, its catalogue, and outside text made safe to print.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use include_dir::{Dir, include_dir};

static CHINESE_FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/assets/locales/zh");
static CHINESE_IN_USE: AtomicBool = AtomicBool::new(false);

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
        match sys_locale::get_locale() {
            Some(locale) if locale.starts_with("zh") => Self::Chinese,
            _ => Self::English,
        }
    }

    pub fn current() -> Self {
        if CHINESE_IN_USE.load(Ordering::Relaxed) { Self::Chinese } else { Self::English }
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
        $crate::words::fill(
            $crate::words::translate($text),
            &[$((stringify!($name), $crate::words::tr!(@value $name $($value)?))),*],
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

/// The remedy for a name that is not among the `known` ones.
pub fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 12;
    let known: Vec<&str> = known.into_iter().collect();
    let likeness = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &other.to_lowercase());
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(nearest) > 0.85 => tr!("did you mean `{nearest}`?", nearest),
        Some(_) if known.len() <= LISTED => tr!("use one of: {names}", names = known.join(", ")),
        Some(_) => tr!("use one of: {names}", names = known[..LISTED].join(", ") + ", …"),
        None => tr!("none is defined"),
    }
}

/// An estimate, for where no server has counted: tokenizers differ by model.
pub fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(4) as u64
}
