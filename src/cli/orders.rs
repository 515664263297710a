//! `orders`, and the commands that change one.

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};

use super::arguments::{OfType, Reason, first_equals};
use super::names::name_of;
use super::output::{self, Output, or_dash};
use crate::domain::protocol::{
    Amount, ChangeKind, OrderGrouping, OrderRecord, OrderStatus, Window, ask,
};
use crate::engine::client::Client;
use crate::support::words::tr;

#[derive(Subcommand)]
pub enum OrdersCommand {
    /// List the orders still to arrive, the most overdue first
    Orders {
        /// List only those of the instance with this key
        key: Option<String>,
        #[command(flatten)]
        of: OfType,
        /// List received and cancelled orders too
        #[arg(long)]
        all: bool,
        /// Keep the rows that match every term: word, !word (without it), ~word (roughly), /regex, field=value or column<3
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        filter: String,
        /// Keep the lines of each order or supplier together
        #[arg(long, value_name = "order|supplier")]
        group: Option<OrderGrouping>,
    },
    /// Cancel, amend or chase an order, or record one
    #[command(subcommand)]
    Order(OrderCommand),
}

#[derive(Args)]
pub struct Which {
    /// The number of the run that placed the order, as `orders` lists it
    #[arg(value_parser = run_number)]
    run: i64,
    #[command(flatten)]
    reason: Reason,
    /// Show what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Subcommand)]
pub enum OrderCommand {
    /// Cancel an order, and leave its alert to people
    Cancel {
        #[command(flatten)]
        which: Which,
        /// Send nothing, and only record what you did yourself
        #[arg(long)]
        by_hand: bool,
    },
    /// Change an order, if need be by cancelling it and ordering anew
    Amend {
        #[command(flatten)]
        which: Which,
        /// The new value, as in qty=65
        #[arg(long, required = true, value_name = "NAME=VALUE", value_parser = first_equals)]
        set: Vec<(String, String)>,
        /// Send nothing, and only record what you did yourself
        #[arg(long)]
        by_hand: bool,
    },
    /// Remind the supplier of an order
    Chase {
        #[command(flatten)]
        which: Which,
        /// The date that they now promise
        #[arg(long, value_name = "DATE")]
        due: Option<String>,
        /// Send nothing, and only record what you did yourself
        #[arg(long)]
        by_hand: bool,
    },
    /// Record that an order has arrived, if your data does not tell
    Receive(Which),
    /// Record an order that was placed some other way
    Add {
        /// The key of an instance, such as a part's number
        key: String,
        #[command(flatten)]
        of: OfType,
        /// How many were ordered
        #[arg(long, value_name = "N")]
        qty: rust_decimal::Decimal,
        /// The order's number
        #[arg(long, value_name = "TEXT")]
        number: String,
        /// When it is due [default: after the part's lead time]
        #[arg(long, value_name = "DATE")]
        due: Option<String>,
        /// Whom it was ordered from
        #[arg(long, value_name = "NAME")]
        supplier: Option<String>,
        #[command(flatten)]
        reason: Reason,
    },
}

pub async fn run(command: OrdersCommand, client: &Client, out: &Output) -> Result<ExitCode> {
    let currency =
        if out.json { String::new() } else { client.ask(ask::Status {}).await?.currency };
    let asked = match command {
        OrdersCommand::Orders { key, of, all, filter, group } => {
            let (target, group) = (key.map(|key| of.target(&key)), group.unwrap_or_default());
            let asked = ask::Orders { target, all, filter, group, window: Window::ALL };
            return print(&client.ask(asked).await?.rows, &currency, out)
                .map(|()| ExitCode::SUCCESS);
        }
        OrdersCommand::Order(OrderCommand::Add { key, of, qty, number, due, supplier, reason }) => {
            let (target, qty, reason) = (of.target(&key), Amount(qty), reason.reason);
            let order = client.ask(ask::AddOrder { target, qty, number, due, supplier, reason });
            return print(&[order.await?], &currency, out).map(|()| ExitCode::SUCCESS);
        }
        OrdersCommand::Order(command) => request(command).context("it is no change")?,
    };
    let is_dry_run = asked.dry_run;
    let changed = client.ask(asked).await?;
    for (summary, call) in changed.steps.iter().filter(|_| is_dry_run) {
        out.say(&summary.to_string())?;
        if let Some(call) = call {
            out.say(&format!("    {} {} {}", call.method, call.path, call.body))?;
        }
    }
    for record in &changed.runs {
        if !out.json {
            super::runs::print(record, &currency, client, out).await?;
        } else if !record.outcome.is_fine() {
            output::warn(&format!("{}: {}", tr!("run {run}", run = record.run), record.reason));
        }
    }
    print(&changed.orders, &currency, out)?;
    Ok(super::runs::status(changed.runs.iter().all(|record| record.outcome.is_fine())))
}

fn request(command: OrderCommand) -> Option<ask::ChangeOrder> {
    let of = |Which { run, reason, dry_run }, kind, by_hand| ask::ChangeOrder {
        reason: reason.reason,
        dry_run,
        by_hand,
        ..ask::ChangeOrder::of(run, kind)
    };
    Some(match command {
        OrderCommand::Cancel { which, by_hand } => of(which, ChangeKind::Cancel, by_hand),
        OrderCommand::Amend { which, set, by_hand } => {
            ask::ChangeOrder { set, ..of(which, ChangeKind::Amend, by_hand) }
        }
        OrderCommand::Chase { which, due, by_hand } => {
            ask::ChangeOrder { due, ..of(which, ChangeKind::Chase, by_hand) }
        }
        OrderCommand::Receive(which) => of(which, ChangeKind::Receive, true),
        OrderCommand::Add { .. } => return None,
    })
}

fn print(orders: &[OrderRecord], currency: &str, out: &Output) -> Result<()> {
    let headings = [
        tr!("RUN"),
        tr!("NUMBER"),
        tr!("KEY"),
        tr!("SUPPLIER"),
        tr!("QTY"),
        tr!("COST"),
        tr!("DUE"),
        tr!("STATUS"),
    ];
    out.table(orders, &tr!("No orders."), headings, |order| {
        let remarks = order.remark().into_iter().chain(order.advice.map(|advice| advice.words()));
        let remark: String = remarks.map(|remark| format!(", {remark}")).collect();
        [
            or_dash(order.run),
            or_dash(order.number.as_ref()),
            order.key.clone(),
            or_dash(order.supplier.as_ref()),
            order.quantity(),
            or_dash(order.cost.map(|cost| cost.money(currency))),
            or_dash(order.due.as_ref()),
            match order.status {
                OrderStatus::Late => remark.trim_start_matches(", ").to_owned(),
                _ => status_of(order) + &remark,
            },
        ]
    })
}

/// An alert is `open` too, and other languages tell the two apart.
fn status_of(order: &OrderRecord) -> String {
    if order.status == OrderStatus::Open { tr!("on order") } else { name_of(order.status) }
}

/// People tend to give the order's own number.
fn run_number(text: &str) -> Result<i64, String> {
    text.parse()
        .map_err(|_| tr!("give the number of its run, which is the first column of `orders`"))
}
