//! Text measured in terminal cells, and cut only between graphemes.

use ratatui::style::Style;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::theme::Tone;
use super::{Line, Span};

pub fn gap(width: usize) -> Span {
    Span::raw(" ".repeat(width))
}

/// At most `width` cells, ending in an ellipsis if something was left off.
pub fn clip(line: Line, width: usize) -> Line {
    if line.width() <= width {
        return line;
    }
    let Some(mut room) = width.checked_sub(1) else { return Line::default() };
    let mut kept = Vec::new();
    for span in line.spans {
        if span.width() <= room {
            room -= span.width();
            kept.push(span);
            continue;
        }
        let mut text = String::new();
        for grapheme in span.content.graphemes(true) {
            let Some(left) = room.checked_sub(grapheme.width()) else { break };
            room = left;
            text.push_str(grapheme);
        }
        kept.push(Span::styled(text + "…", span.style));
        break;
    }
    Line::from(kept).style(line.style)
}

/// Exactly `width` cells.
pub fn fit(line: impl Into<Line>, width: usize) -> Line {
    let mut line = clip(line.into(), width);
    line.push_span(gap(width.saturating_sub(line.width())));
    line
}

pub fn fit_right(line: Line, width: usize) -> Line {
    let mut line = clip(line, width);
    line.spans.insert(0, gap(width.saturating_sub(line.width())));
    line
}

pub fn join(parts: impl IntoIterator<Item = Line>, separator: &Span) -> Line {
    let mut joined = Line::default();
    for (place, part) in parts.into_iter().enumerate() {
        if place > 0 {
            joined.push_span(separator.clone());
        }
        joined.spans.extend(part.spans);
    }
    joined
}

pub fn prefixed(prefix: impl Into<Line>, line: impl Into<Line>) -> Line {
    let mut whole = prefix.into();
    whole.spans.extend(line.into().spans);
    whole
}

/// Breaks at spaces and between wide characters; inside a word only if it fills a whole line.
pub fn wrap(line: impl Into<Line>, width: usize) -> Vec<Line> {
    const NEVER_FIRST: &str = "，。、；：！？）”";
    let line = line.into();
    let cells: Vec<(&str, Style)> = line
        .spans
        .iter()
        .flat_map(|span| span.content.graphemes(true).map(|text| (text, span.style)))
        .collect();
    let mut lines = Vec::new();
    let (mut start, mut used, mut break_at) = (0, 0, 0);
    for (place, (text, _)) in cells.iter().enumerate() {
        let previous = place.checked_sub(1).map_or("", |before| cells[before].0);
        if (previous == " " || previous.width() > 1 || text.width() > 1)
            && !NEVER_FIRST.contains(text)
        {
            break_at = place;
        }
        while used + text.width() > width && place > start && *text != " " {
            let end = if break_at > start { break_at } else { place };
            lines.push(assemble(&cells[start..end]));
            start = end;
            used = cells[start..place].iter().map(|(text, _)| text.width()).sum();
        }
        used += text.width();
    }
    lines.push(assemble(&cells[start..]));
    lines
}

/// Wrapped to at most `height` lines, the last of which shows that more was left off.
pub fn abridge(line: Line, width: usize, height: usize) -> Vec<Line> {
    let mut lines = wrap(line, width);
    if lines.len() > height {
        let rest = lines.split_off(height.saturating_sub(1));
        lines.push(clip(join(rest, &gap(1)), width));
    }
    lines
}

fn assemble(cells: &[(&str, Style)]) -> Line {
    let end = cells
        .iter()
        .rposition(|(text, style)| *text != " " || style.bg.is_some())
        .map_or(0, |last| last + 1);
    cells[..end]
        .chunk_by(|a, b| a.1 == b.1)
        .map(|run| Span::styled(run.iter().map(|(text, _)| *text).collect::<String>(), run[0].1))
        .collect()
}

/// `lines` beside a prefix that only the first one shows.
pub fn beside(prefix: impl Into<Line>, lines: Vec<Line>) -> Vec<Line> {
    let prefix = prefix.into();
    let indent = Line::from(gap(prefix.width()));
    let prefixes = std::iter::once(prefix).chain(std::iter::repeat(indent));
    prefixes.zip(lines).map(|(prefix, line)| prefixed(prefix, line)).collect()
}

/// Wrapped text with a hanging indent.
pub fn hang(prefix: impl Into<Line>, body: impl Into<Line>, width: usize) -> Vec<Line> {
    let prefix = prefix.into();
    let lines = wrap(body, width.saturating_sub(prefix.width()));
    beside(prefix, lines)
}

/// Text that keeps its own line breaks.
pub fn paragraphs(tone: Tone, text: &str, width: usize) -> Vec<Line> {
    text.lines().flat_map(|line| wrap(tone.ink(line), width)).collect()
}

/// A row of a menu, with a pointer and a band if it is the chosen one.
pub fn highlighted(row: Line, chosen: bool, width: usize) -> Line {
    match chosen {
        true => banded(prefixed(Tone::Accent.ink("▶ "), row), width),
        false => prefixed(gap(2), row),
    }
}

pub fn banded(row: Line, width: usize) -> Line {
    fit(row, width).style(Style::new().bg(Tone::Selected.role()))
}

pub const LABEL_WIDTH: usize = 12;

pub fn label(name: &str) -> Line {
    prefixed(fit(Tone::Muted.ink(name), LABEL_WIDTH.max(name.width() + 1) - 1), gap(1))
}

pub fn labelled(name: &str, value: impl Into<Line>, width: usize) -> Vec<Line> {
    hang(label(name), value, width)
}

pub fn heading(title: &str, width: usize) -> Line {
    let rule = "─".repeat(width.saturating_sub(title.width() + 1));
    Line::from(vec![Tone::Muted.bold(title), gap(1), Tone::Faint.ink(rule)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_between_graphemes_and_keeps_columns_aligned() {
        for text in ["电池模组电池", "a👩‍🔧b👩‍🔧c", "e\u{301}e\u{301}e\u{301}e\u{301}"]
        {
            for width in 0..14 {
                let fitted = fit(Tone::Plain.ink(text), width);
                assert_eq!(fitted.width(), width, "{text} in {width}");
                let shown = fitted.to_string();
                let kept: Vec<_> = shown.trim_end().trim_end_matches('…').graphemes(true).collect();
                assert!(text.graphemes(true).collect::<Vec<_>>().starts_with(&kept), "{shown}");
            }
        }
    }

    #[test]
    fn wraps_words_and_chinese() {
        let wrapped = |text, width| {
            wrap(Tone::Plain.ink(text), width).iter().map(Line::to_string).collect::<Vec<_>>()
        };
        assert_eq!(wrapped("order five units", 10), ["order five", "units"]);
        assert_eq!(wrapped("abcdefgh", 3), ["abc", "def", "gh"]);
        assert_eq!(wrapped("库存不足，请补货", 8), ["库存不", "足，请补", "货"]);
    }
}
