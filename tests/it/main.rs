//! The one integration binary. Its tests drive the real `signalbox`.

mod access;
#[cfg(unix)]
mod agent;
mod ahead;
mod approval;
#[cfg(unix)]
mod assistants;
mod auto_dispatch;
mod backend;
mod backends;
mod bindings;
mod check_in_chinese;
#[cfg(unix)]
mod console;
#[cfg(unix)]
mod counterparts;
mod crashes;
#[cfg(unix)]
mod data;
mod depot;
mod documents;
#[cfg(unix)]
mod guards;
#[cfg(unix)]
mod handoffs;
mod help;
mod housekeeping;
mod import;
mod init_from;
#[cfg(unix)]
mod install;
mod kafka;
mod kweaver;
#[cfg(unix)]
mod layers;
mod library;
mod lifecycle;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(unix)]
mod live_batch;
#[cfg(unix)]
mod manual;
mod mcp;
mod mock;
mod model;
#[cfg(unix)]
mod model_console;
mod model_gate;
mod model_server;
#[cfg(unix)]
mod money;
#[cfg(unix)]
mod odoo;
mod orders;
mod other_erps;
mod plans;
mod providers;
mod public_data;
mod quantities;
#[cfg(unix)]
mod queries;
mod registry;
mod relay;
mod replay;
mod routes_are_data;
mod routing;
mod safety;
#[cfg(target_os = "linux")]
mod sales_deck;
mod sandbox;
mod scripts;
#[cfg(unix)]
mod server;
#[cfg(unix)]
mod servers;
#[cfg(unix)]
mod serving;
mod settings_page;
#[cfg(unix)]
mod shared_state;
mod shift;
mod standing;
mod steps;
#[cfg(unix)]
mod streaming;
#[cfg(unix)]
mod supply;
mod support;
#[cfg(unix)]
mod terminal;
mod translations;
#[cfg(unix)]
mod tryton;
mod unread;
mod upgrade;
#[cfg(unix)]
mod waits;
#[cfg(unix)]
mod webhooks;
mod workspace;
#[cfg(unix)]
mod year;
