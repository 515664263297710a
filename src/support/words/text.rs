//! Text that is stored before anyone reads it, and so is put into words only when someone does.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Language, fill, translate};

type Fixed = Cow<'static, str>;

/// It prints, and serializes, in the reader's language. Only [`as_stored`] keeps its parts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(untagged, remote = "Self")]
#[schemars(with = "String", inline)]
pub enum Text {
    Plain(String),
    /// `say` is English, and the key into the other languages' catalogues.
    Template {
        say: Fixed,
        with: Vec<(Fixed, Text)>,
    },
    Joined {
        join: Fixed,
        parts: Vec<Text>,
    },
    /// As a skill's author wrote it, or as [`Self::in_each_language`] found it.
    Bilingual {
        en: String,
        zh: String,
    },
}

/// As `tr!`, for text that is read later: `text!("{key} is gone.", key)`.
macro_rules! text {
    ($say:literal $(, $name:ident $(= $value:expr)?)* $(,)?) => {{
        #[allow(unused_imports)]
        use $crate::support::words::ToText as _;
        $crate::support::words::Text::Template {
            say: $say.into(),
            with: vec![$((stringify!($name).into(), $crate::support::words::text!(@ $name $($value)?))),*],
        }
    }};
    (@ $name:ident) => { $name.to_text() };
    (@ $name:ident $value:expr) => { $value.to_text() };
}
pub(crate) use text;

thread_local! {
    static IS_STORING: Cell<bool> = const { Cell::new(false) };
}

/// JSON in which every [`Text`] keeps its parts, so that it can be read back in any language.
pub fn as_stored(value: &impl Serialize) -> serde_json::Result<String> {
    IS_STORING.set(true);
    let json = serde_json::to_string(value);
    IS_STORING.set(false);
    json
}

impl Text {
    /// Leaves out the parts that are empty.
    pub fn join(between: &'static str, parts: impl IntoIterator<Item = Self>) -> Self {
        let mut parts: Vec<Self> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        if parts.len() < 2 {
            return parts.pop().unwrap_or_default();
        }
        Self::Joined { join: between.into(), parts }
    }

    /// Keeps what `say` puts into words at once, with `tr!`, for a later reader of either language.
    pub fn in_each_language(say: impl Fn() -> String) -> Self {
        Self::Bilingual { en: Language::English.within(&say), zh: Language::Chinese.within(&say) }
    }

    /// For a record that holds only plain text, and must not depend on who was looking.
    pub fn in_english(&self) -> String {
        Language::English.within(|| self.to_string())
    }

    /// This, and then another sentence.
    pub fn and(self, next: impl Into<Self>) -> Self {
        Self::join(" ", [self, next.into()])
    }

    /// `label: this`.
    pub fn labelled(self, label: impl fmt::Display) -> Self {
        Self::join(": ", [label.to_string().into(), self])
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Plain(text) if text.is_empty())
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(text) => f.write_str(text),
            Self::Template { say, with } => {
                let values: Vec<_> =
                    with.iter().map(|(name, value)| (name.as_ref(), value.to_string())).collect();
                f.write_str(&fill(translate(say), &values))
            }
            Self::Joined { join, parts } => {
                f.write_str(&parts.iter().map(Self::to_string).collect::<Vec<_>>().join(join))
            }
            Self::Bilingual { zh, .. } if Language::current() == Language::Chinese => {
                f.write_str(zh)
            }
            Self::Bilingual { en, .. } => f.write_str(en),
        }
    }
}

impl std::error::Error for Text {}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if IS_STORING.get() {
            return Self::serialize(self, serializer);
        }
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(deserializer)
    }
}

impl Default for Text {
    fn default() -> Self {
        Self::Plain(String::new())
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self::Plain(text)
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self::Plain(text.to_owned())
    }
}

/// An error keeps its parts if it is nothing but a text.
impl From<&anyhow::Error> for Text {
    fn from(error: &anyhow::Error) -> Self {
        let cause = |cause: &(dyn std::error::Error + 'static)| {
            cause.downcast_ref().cloned().unwrap_or_else(|| cause.to_string().into())
        };
        Self::join(": ", error.chain().map(cause))
    }
}

/// What can fill a gap in a `text!`.
pub trait ToText {
    fn to_text(&self) -> Text;
}

impl ToText for Text {
    fn to_text(&self) -> Text {
        self.clone()
    }
}

macro_rules! same_in_every_language {
    ($($kind:ty),+) => {$(
        impl ToText for $kind {
            fn to_text(&self) -> Text {
                Text::Plain(self.to_string())
            }
        }
    )+};
}

same_in_every_language!(str, i64, u16, u32, u64, usize, serde_json::Value, rust_decimal::Decimal);
