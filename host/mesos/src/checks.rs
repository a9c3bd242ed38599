//! What makes a health check or a check valid.

use crate::v1::{self, check_info, health_check};

impl v1::HealthCheck {
    /// Says what is wrong with it.
    pub fn check_valid(&self) -> Result<(), String> {
        use health_check::Type;
        match (self.r#type(), &self.command, &self.http, &self.tcp) {
            (Type::Command, Some(command), ..) => check_command(command),
            (Type::Http, _, Some(http), _) if !matches!(http.scheme(), "" | "http" | "https") => {
                Err("its 'scheme' must be http or https".into())
            }
            (Type::Http, _, Some(http), _) => check_address(http.port, http.path()),
            (Type::Tcp, _, _, Some(tcp)) => check_address(tcp.port, ""),
            (kind, ..) => Err(lacks(kind.as_str_name())),
        }?;
        check_seconds(&[
            ("delay_seconds", self.delay_seconds()),
            ("interval_seconds", self.interval_seconds()),
            ("timeout_seconds", self.timeout_seconds()),
            ("grace_period_seconds", self.grace_period_seconds()),
        ])
    }

    /// A copy for the cluster's state. A command may hold a secret.
    pub fn shown(&self) -> Self {
        Self { command: None, ..self.clone() }
    }
}

impl v1::CheckInfo {
    /// Says what is wrong with it.
    pub fn check_valid(&self) -> Result<(), String> {
        use check_info::Type;
        match (self.r#type(), &self.command, &self.http, &self.tcp) {
            (Type::Command, Some(it), ..) => check_command(&it.command),
            (Type::Http, _, Some(http), _) => check_address(http.port, http.path()),
            (Type::Tcp, _, _, Some(tcp)) => check_address(tcp.port, ""),
            (kind, ..) => Err(lacks(kind.as_str_name())),
        }?;
        check_seconds(&[
            ("delay_seconds", self.delay_seconds()),
            ("interval_seconds", self.interval_seconds()),
            ("timeout_seconds", self.timeout_seconds()),
        ])
    }
}

fn lacks(kind: &str) -> String {
    match kind {
        "UNKNOWN" => "its 'type' must be COMMAND, HTTP or TCP".into(),
        _ => format!("'{}' must be set for the type {kind}", kind.to_lowercase()),
    }
}

fn check_command(command: &v1::CommandInfo) -> Result<(), String> {
    if command.value().is_empty() { Err("its command must have a 'value'".into()) } else { Ok(()) }
}

fn check_address(port: u32, path: &str) -> Result<(), String> {
    if !(1..=u32::from(u16::MAX)).contains(&port) {
        Err(format!("{port} is no port"))
    } else if !path.is_empty() && !path.starts_with('/') {
        Err("its 'path' must start with '/'".into())
    } else {
        Ok(())
    }
}

fn check_seconds(fields: &[(&str, f64)]) -> Result<(), String> {
    match fields.iter().find(|(_, seconds)| *seconds < 0.0 || seconds.is_nan()) {
        Some((name, _)) => Err(format!("its '{name}' must be non-negative")),
        None => Ok(()),
    }
}
