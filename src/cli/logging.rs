//! The process's log, on standard error.

use std::io::{self, IsTerminal};

use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use super::{Failure, Sources};
use crate::config::{Log, LogFormat, LogLevel, Settings};

/// Loads the settings, and starts logging as they say.
pub fn start_with(sources: Sources) -> Result<Settings, Failure> {
    let (settings, ignored) = sources.load()?;
    start(&settings.values.log);
    for variable in ignored {
        tracing::warn!("{variable:?} is not a setting, and is ignored.");
    }
    Ok(settings)
}

fn start(log: &Log) {
    let level = match log.level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    let lines = fmt::layer().with_writer(io::stderr).with_target(false);
    let lines = match log.format {
        LogFormat::Text => lines.with_ansi(io::stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    // Only our own lines: a library's could quote a URL or a header that holds a credential.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    tracing_subscriber::registry().with(lines).with(ours).init();
}
