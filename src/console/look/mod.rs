//! How things look: colours, text fitted to cells, tables and small figures. It knows no state.

pub mod chart;
pub mod figures;
pub mod graph;
pub mod labels;
pub mod markdown;
pub mod markup;
pub mod names;
pub mod projected;
pub mod table;
pub mod text;
pub mod theme;

pub type Line = ratatui::text::Line<'static>;
pub type Span = ratatui::text::Span<'static>;

/// A line from spans.
macro_rules! spans {
    ($($span:expr),* $(,)?) => { $crate::console::look::Line::from(vec![$($span),*]) };
}
pub(crate) use spans;
