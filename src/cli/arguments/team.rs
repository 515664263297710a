//! The grammar of the commands for a team and its server.

use std::net::SocketAddr;

use clap::Subcommand;

use crate::domain::protocol::Role;

#[derive(Subcommand)]
pub enum TeamCommand {
    /// Share the workspace with a team, over HTTP
    Serve {
        /// Where to listen
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8700")]
        listen: SocketAddr,
    },
    /// Say who may use the server
    #[command(subcommand)]
    Token(TokenCommand),
    /// Print the log of all that has happened, for other programs
    Events {
        /// Start after this event
        #[arg(long, value_name = "ID")]
        after: Option<i64>,
        /// Keep printing new events, from now unless --after is given
        #[arg(long)]
        follow: bool,
    },
    /// Move the database in which Signalbox keeps its records
    #[command(subcommand)]
    State(StateCommand),
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Make a token, and print it this once
    Add {
        /// The holder, whom the record names for all that is done with the token
        name: String,
        /// viewer, dispatcher or operator; or alerter, which may only raise alerts
        #[arg(long)]
        role: Role,
    },
    /// List who holds a token
    List,
    /// Refuse a holder's token from now on
    Revoke {
        /// The holder, as `token list` shows it
        name: String,
    },
}

#[derive(Subcommand)]
pub enum StateCommand {
    /// Move the records from SQLite into an empty PostgreSQL database
    Move {
        /// The database, as postgres://...
        url: String,
    },
}
