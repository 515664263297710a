//! Trouble on purpose: slow replies, errors, and replies that never come.

use std::time::Duration;

use axum::http::StatusCode;
use serde::Deserialize;

/// The flags of `signalbox mock`, and the body of `POST /admin/faults`.
#[derive(Clone, Debug, Default, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct Faults {
    /// Wait this long between taking an order and replying
    #[arg(long, value_name = "MS", default_value_t = 0)]
    pub delay_ms: u64,
    /// Share of orders, from 0 to 1, that get an error and are not taken
    #[arg(long, value_name = "SHARE", default_value_t = 0.0)]
    pub error_rate: f64,
    /// The status of those errors [default: 500]
    #[arg(long, value_name = "STATUS", value_parser = clap::value_parser!(u16).range(300..600))]
    pub error_status: Option<u16>,
    /// Send those errors with this Retry-After
    #[arg(long, value_name = "SECONDS")]
    pub retry_after: Option<u64>,
    /// Share of orders that are taken, and whose connection is then cut
    #[arg(long, value_name = "SHARE", default_value_t = 0.0)]
    pub drop_rate: f64,
    /// Share of orders that are taken, and answered with an empty object
    #[arg(long, value_name = "SHARE", default_value_t = 0.0)]
    pub blank_rate: f64,
    /// Behave again after this many faults
    #[arg(long, value_name = "COUNT")]
    pub fault_limit: Option<u64>,
    /// Seed for choosing which orders fail
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

#[derive(Clone, Copy)]
pub enum Fault {
    Error { status: StatusCode, retry_after: Option<u64> },
    DropReply,
    BlankReply,
}

pub struct Injector {
    faults: Faults,
    random: fastrand::Rng,
    injected: u64,
}

impl Injector {
    pub fn new(faults: Faults) -> Self {
        Self { random: fastrand::Rng::with_seed(faults.seed), faults, injected: 0 }
    }

    /// What befalls the next order.
    pub fn draw(&mut self) -> (Option<Fault>, Duration) {
        let Faults {
            delay_ms,
            error_rate,
            error_status,
            retry_after,
            drop_rate,
            blank_rate,
            fault_limit,
            ..
        } = self.faults;
        let status = error_status
            .and_then(|status| StatusCode::from_u16(status).ok())
            .unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let fault = match self.random.f64() {
            _ if fault_limit.is_some_and(|limit| self.injected >= limit) => None,
            roll if roll < error_rate => Some(Fault::Error { status, retry_after }),
            roll if roll < error_rate + drop_rate => Some(Fault::DropReply),
            roll if roll < error_rate + drop_rate + blank_rate => Some(Fault::BlankReply),
            _ => None,
        };
        self.injected += u64::from(fault.is_some());
        (fault, Duration::from_millis(delay_ms))
    }
}
