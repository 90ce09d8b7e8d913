//! From a title to the name of its file, which is safe on every platform.

use sha2::{Digest, Sha256};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// File systems allow 255 bytes, and some store accents decomposed.
const MAX_BYTES: usize = 160;

/// The title in lower case with a hyphen between words; `None` if it has no letter or number.
/// Titles with the same slug are the same note, and a slug is its own slug.
pub fn slug(title: &str) -> Option<String> {
    let mut slug = String::with_capacity(title.len());
    let mut in_word = false;
    for c in title.to_lowercase().nfc() {
        // Marks belong to their letter, and C, C++ and C# are three things.
        let attaches = is_combining_mark(c) || matches!(c, '+' | '#');
        let kept = if attaches { in_word } else { c.is_alphanumeric() };
        if kept && !in_word && !slug.is_empty() {
            slug.push('-');
        }
        if kept {
            slug.push(c);
        }
        in_word = kept;
    }
    if slug.len() > MAX_BYTES {
        let digest = format!("{:.16x}", Sha256::digest(&slug));
        let start = &slug[..slug.floor_char_boundary(MAX_BYTES - digest.len() - 1)];
        slug = format!("{}-{digest}", start.trim_end_matches('-'));
    }
    if is_windows_device(&slug) {
        slug.push('_');
    }
    (!slug.is_empty()).then_some(slug)
}

fn is_windows_device(name: &str) -> bool {
    let port = name.strip_prefix("com").or(name.strip_prefix("lpt"));
    matches!(name, "con" | "prn" | "aux" | "nul")
        || port.is_some_and(|port| port.parse::<char>().is_ok_and(|c| "0123456789¹²³".contains(c)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn titles_become_names() {
        for (title, name) in [
            ("Release checklist", "release-checklist"),
            ("../../etc/passwd", "etc-passwd"),
            ("C++", "c++"),
            ("C#", "c#"),
            ("#1: Cafe\u{301}!", "1-café"),
            ("Список покупок", "список-покупок"),
            ("हिन्दी", "हिन्दी"),
            ("CON", "con_"),
            ("com10", "com10"),
        ] {
            assert_eq!(slug(title).as_deref(), Some(name));
        }
        assert_eq!(slug(" +#… "), None);
    }

    #[test]
    fn long_titles_that_differ_at_the_end_stay_distinct() {
        let start = "長".repeat(300);
        assert_ne!(slug(&format!("{start}1")), slug(&format!("{start}2")));
    }

    #[test]
    fn a_slug_is_one_short_component_and_its_own_slug() {
        let mut rng = fastrand::Rng::with_seed(7);
        let letters =
            ['A', 'e', '\u{301}', 'İ', 'Σ', '長', '+', '#', '/', '\\', '.', ' ', '\0', '1', '😀'];
        for _ in 0..3000 {
            let length = rng.choice([4, 200]).unwrap();
            let title: String = (0..length).filter_map(|_| rng.choice(letters)).collect();
            let Some(name) = slug(&title) else { continue };
            assert!(name.len() <= MAX_BYTES && !name.contains(['/', '\\', '.', '\0']), "{name}");
            assert_eq!(slug(&name), Some(name));
        }
    }
}
