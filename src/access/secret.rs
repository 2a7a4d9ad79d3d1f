//! Secrets as settings: given in place or in a file, and long enough to be safe.

use std::{fs, path::Path};

use crate::setting::Secret;

/// The value of `setting`, or what the file named by `{setting}_file` holds.
pub fn read(
    setting: &str,
    inline: Option<&Secret>,
    file: Option<&Path>,
) -> Result<Option<Secret>, String> {
    match (inline, file) {
        (Some(_), Some(_)) => Err(format!(
            "{setting} and {setting}_file are both set: keep one"
        )),
        (inline, None) => Ok(inline.cloned()),
        (None, Some(file)) => {
            let text = read_text(&format!("{setting}_file"), file)?;
            Ok(Some(Secret::new(text)))
        }
    }
}

/// A file's text, without the byte-order mark and final line break that editors add.
pub fn read_text(setting: &str, file: &Path) -> Result<String, String> {
    // The path is left out, in case it is the secret itself, put in the wrong setting.
    let text = fs::read_to_string(file)
        .map_err(|error| format!("{setting}: cannot read the file that it names: {error}"))?;
    Ok(text.trim_start_matches('\u{feff}').trim_ascii().into())
}

pub fn check_length(setting: &str, secret: &str, min_bytes: usize) -> Result<(), String> {
    if secret.len() >= min_bytes {
        return Ok(());
    }
    Err(format!(
        "{setting} is too short to be safe: it needs at least {min_bytes} bytes. \
         `openssl rand -hex 32` makes a good one"
    ))
}
