//! The line of JSON that a run ends in.

use std::fmt::Display;

#[derive(Default)]
pub struct Report {
    pub ok: bool,
    fields: Vec<String>,
}

impl Report {
    /// Records how often each fault happened. The run is `ok` if none did.
    pub fn faults(&mut self, faults: &[(&str, u64)]) {
        for (name, count) in faults {
            self.put(name, count);
        }
        self.ok = faults.iter().all(|(_, count)| *count == 0);
    }

    pub fn json(&self) -> String {
        format!("{{\"ok\":{},{}}}", self.ok, self.fields.join(","))
    }

    pub fn put(&mut self, name: &str, value: impl Display) {
        self.fields.push(format!("\"{name}\":{value}"));
    }

    pub fn ratio(&mut self, name: &str, amount: f64, per: f64) {
        if per > 0.0 {
            self.put(name, format_args!("{:.2}", amount / per));
        } else {
            self.put(name, "null");
        }
    }
}
