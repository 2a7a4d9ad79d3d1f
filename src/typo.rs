//! Characters that pasted text brings, and that look right in an editor.

/// What to call `character`, if a person would take it for one that a parser wants.
pub fn lookalike(character: char) -> Option<&'static str> {
    match character {
        '\u{a0}' | '\u{2007}' | '\u{202f}' => Some("a no-break space"),
        '\u{200b}'..='\u{200f}' | '\u{2060}' => Some("an invisible character"),
        '“' | '”' | '„' | '‘' | '’' => Some("a curly quote"),
        _ => None,
    }
}
