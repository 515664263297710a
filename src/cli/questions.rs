//! Which of a user's columns hold what, for the template `purchasing`: by flags, or by asking.

use std::io::{IsTerminal, Write};

use anyhow::{Result, bail, ensure};
use clap::Args;

use crate::domain::protocol::DraftOptions;
use crate::engine::client::Client;
use crate::support::words::tr;

const NONE: &str = "none";

#[derive(Args)]
#[command(next_help_heading = "Columns, for --template purchasing")]
pub struct Columns {
    /// The column of the stock
    #[arg(long, value_name = "COLUMN", requires = "template")]
    stock: Option<String>,
    /// The column of the level below which a part is short
    #[arg(long, value_name = "COLUMN", requires = "template")]
    minimum: Option<String>,
    /// The column of what is on order, or `none`
    #[arg(long, value_name = "COLUMN", requires = "template")]
    on_order: Option<String>,
    /// The column of the unit price
    #[arg(long, value_name = "COLUMN", requires = "template")]
    price: Option<String>,
    /// The column of the supplier
    #[arg(long, value_name = "COLUMN", requires = "template")]
    supplier: Option<String>,
    /// The column of the part's number [default: the key, or a file's first column]
    #[arg(long, value_name = "COLUMN", requires = "template")]
    part: Option<String>,
    /// The column of the part's name
    #[arg(long, value_name = "COLUMN", requires = "template")]
    name: Option<String>,
    /// The column of the pack size, to which an order is rounded up
    #[arg(long, value_name = "COLUMN", requires = "template")]
    pack: Option<String>,
    /// The column of the least that can be ordered
    #[arg(long, value_name = "COLUMN", requires = "template")]
    min_order: Option<String>,
    /// The column of the level that an order fills up to
    #[arg(long, value_name = "COLUMN", requires = "template")]
    maximum: Option<String>,
    /// The column of how many are used in a day
    #[arg(long, value_name = "COLUMN", requires = "template")]
    daily_use: Option<String>,
    /// The column of the lead time in days
    #[arg(long, value_name = "COLUMN", requires = "template")]
    lead_time: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Column,
    /// Overlooking it would order again what is on its way, so "none" must be said.
    Answer,
    Nothing,
}

impl Columns {
    /// Each flag with its column. On a terminal it asks for the rest, unless the flags are enough.
    pub async fn settle(self, options: &DraftOptions) -> Result<Vec<(&'static str, String)>> {
        let questions = [
            ("stock", self.stock, Need::Column, tr!("Which column is the stock?")),
            (
                "minimum",
                self.minimum,
                Need::Column,
                tr!("Which is the minimum, below which a part is short?"),
            ),
            (
                "on-order",
                self.on_order,
                Need::Answer,
                tr!("Which is the quantity on order? Type none if there is none."),
            ),
            (
                "price",
                self.price,
                Need::Nothing,
                tr!("Which is the price? Leave it blank for none."),
            ),
            (
                "supplier",
                self.supplier,
                Need::Nothing,
                tr!("Which is the supplier? Leave it blank for none."),
            ),
            (
                "name",
                self.name,
                Need::Nothing,
                tr!("Which is the part's name? Leave it blank for none."),
            ),
        ];
        // These are never asked for.
        let further = [
            ("part", self.part),
            ("pack", self.pack),
            ("min-order", self.min_order),
            ("maximum", self.maximum),
            ("daily-use", self.daily_use),
            ("lead-time", self.lead_time),
        ];
        let mut chosen =
            Vec::from_iter(further.into_iter().filter_map(|(flag, column)| Some((flag, column?))));
        if !options.is_for_purchasing() {
            ensure!(
                chosen.is_empty() && questions.iter().all(|question| question.1.is_none()),
                tr!("only the template purchasing takes columns")
            );
            return Ok(Vec::new());
        }
        let lacking =
            questions.iter().filter(|question| question.1.is_none() && question.2 != Need::Nothing);
        let lacking =
            Vec::from_iter(lacking.map(|question| format!("--{}", question.0))).join(", ");
        let mut columns = Vec::new();
        if !lacking.is_empty() {
            columns = Client::columns_to_choose_from(options).await?;
            ensure!(
                std::io::stdin().is_terminal(),
                tr!(
                    "say which columns to use, with {lacking}; it has {columns}",
                    lacking,
                    columns = columns.join(", ")
                )
            );
            for (number, column) in (1..).zip(&columns) {
                eprintln!("{number:>3}  {}", column.replace(char::is_control, " "));
            }
        }
        for (flag, given, need, question) in questions {
            let answer = match given {
                None if !lacking.is_empty() => ask(&question, need, &columns)?,
                given => given.filter(|column| !column.eq_ignore_ascii_case(NONE)),
            };
            ensure!(
                answer.is_some() || need != Need::Column,
                tr!("{label} must be filled in", label = format!("--{flag}"))
            );
            chosen.extend(answer.map(|column| (flag, column)));
        }
        Ok(chosen)
    }
}

/// Until the answer is a column's number or name, or may be none.
fn ask(question: &str, need: Need, columns: &[String]) -> Result<Option<String>> {
    loop {
        eprint!("{question} ");
        std::io::stderr().flush()?;
        let Some(line) = std::io::stdin().lines().next().transpose()? else {
            bail!(tr!("nothing was written"))
        };
        let typed = line.trim().to_lowercase();
        let is_meant = |(number, column): &(usize, &String)| {
            typed == column.to_lowercase() || typed == number.to_string()
        };
        match ((1..).zip(columns).find(is_meant), need) {
            (Some((_, column)), _) => return Ok(Some(column.clone())),
            (None, Need::Answer | Need::Nothing) if typed == NONE => return Ok(None),
            (None, Need::Nothing) if typed.is_empty() => return Ok(None),
            _ => eprintln!("{}", tr!("Type a column's number or name.")),
        }
    }
}
