//! Where OAuth metadata is published, and what a Bearer challenge says.

/// The well-known name of a protected resource's metadata (RFC 9728).
pub const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";
/// The well-known name of an authorization server's metadata (RFC 8414).
pub const ISSUER_METADATA: &str = "/.well-known/oauth-authorization-server";
/// The well-known name of an OpenID provider's metadata.
pub const OPENID_METADATA: &str = "/.well-known/openid-configuration";

/// Splits a URL into its origin and its path, less a final slash, the query and the fragment.
pub fn origin_and_path(url: &str) -> (&str, &str) {
    let url = url.split(['?', '#']).next().unwrap_or(url);
    let host = url.find("://").map_or(0, |scheme| scheme + 3);
    let (origin, path) = url.split_at(url[host..].find('/').map_or(url.len(), |at| host + at));
    (origin, path.trim_end_matches('/'))
}

/// Where clients look for the metadata of the MCP endpoint `resource`, in order.
pub fn resource_metadata_urls(resource: &str) -> Vec<String> {
    let (origin, path) = origin_and_path(resource);
    let mut urls =
        vec![format!("{origin}{RESOURCE_METADATA}{path}"), format!("{origin}{RESOURCE_METADATA}")];
    urls.dedup();
    urls
}

/// Where clients look for the metadata of the authorization server `issuer`, in order.
pub fn issuer_metadata_urls(issuer: &str) -> Vec<String> {
    let (origin, path) = origin_and_path(issuer);
    let mut urls = vec![
        format!("{origin}{ISSUER_METADATA}{path}"),
        format!("{origin}{OPENID_METADATA}{path}"),
        format!("{origin}{path}{OPENID_METADATA}"),
    ];
    urls.dedup();
    urls
}

/// The parameters of the `Bearer` challenge in a `WWW-Authenticate` header.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Challenge {
    pub resource_metadata: Option<String>,
    pub scope: Option<String>,
    pub error: Option<String>,
    pub error_description: Option<String>,
}

impl Challenge {
    /// Finds the `Bearer` challenge among those of `header`.
    pub fn parse(header: &str) -> Option<Self> {
        let mut found: Option<Self> = None;
        let mut rest = header;
        loop {
            rest = rest.trim_start_matches([' ', '\t', ',']);
            if rest.is_empty() {
                return found;
            }
            let (name, after) =
                rest.split_at(rest.find([' ', '\t', ',', '=']).unwrap_or(rest.len()));
            let Some(after) = after.trim_start().strip_prefix('=') else {
                // A word with no value is a scheme, which starts the next challenge.
                if found.is_some() {
                    return found;
                }
                found = name.eq_ignore_ascii_case("bearer").then(Self::default);
                rest = after;
                continue;
            };
            let value;
            (value, rest) = parameter_value(after.trim_start());
            let Some(challenge) = &mut found else { continue };
            match name.to_ascii_lowercase().as_str() {
                "resource_metadata" => challenge.resource_metadata = Some(value),
                "scope" => challenge.scope = Some(value),
                "error" => challenge.error = Some(value),
                "error_description" => challenge.error_description = Some(value),
                _ => {}
            }
        }
    }

    /// Whether the token was valid, and only lacks a scope.
    pub fn asks_for_scope(&self) -> bool {
        self.error.as_deref() == Some("insufficient_scope")
    }
}

/// Reads a value, quoted or not, and returns it with the text that follows.
fn parameter_value(text: &str) -> (String, &str) {
    let Some(quoted) = text.strip_prefix('"') else {
        let (value, rest) = text.split_at(text.find([' ', '\t', ',']).unwrap_or(text.len()));
        return (value.to_owned(), rest);
    };
    let mut value = String::new();
    let mut characters = quoted.chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => break,
            '\\' => value.extend(characters.next()),
            _ => value.push(character),
        }
    }
    (value, characters.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metadata_is_looked_for_in_the_order_of_the_specification() {
        assert_eq!(
            resource_metadata_urls("https://a.example/public/mcp/?key=1"),
            [
                "https://a.example/.well-known/oauth-protected-resource/public/mcp",
                "https://a.example/.well-known/oauth-protected-resource",
            ]
        );
        assert_eq!(resource_metadata_urls("https://a.example/").len(), 1);
        assert_eq!(
            issuer_metadata_urls("https://a.example/tenant"),
            [
                "https://a.example/.well-known/oauth-authorization-server/tenant",
                "https://a.example/.well-known/openid-configuration/tenant",
                "https://a.example/tenant/.well-known/openid-configuration",
            ]
        );
        assert_eq!(issuer_metadata_urls("https://a.example").len(), 2);
    }

    #[test]
    fn only_the_bearer_challenge_is_read() {
        let header = r#"Negotiate abc==, Basic scope="no", bearer Scope = "a, \"b\"",
            resource_metadata=https://a.example/m?x=1, DPoP error="no""#;
        let expected = Challenge {
            scope: Some(r#"a, "b""#.into()),
            resource_metadata: Some("https://a.example/m?x=1".into()),
            ..Challenge::default()
        };
        assert_eq!(Challenge::parse(&header.replace('\n', "")), Some(expected));
        assert_eq!(Challenge::parse("Bearer"), Some(Challenge::default()));
        assert_eq!(Challenge::parse(r#"Basic realm="Bearer x""#), None);
    }

    #[test]
    fn any_quoted_value_is_read_back_and_any_text_ends() {
        let mut random = fastrand::Rng::with_seed(17);
        let pieces = ["Bearer", "scope", "=", "\"", "\\", ",", " ", "\n", "é"];
        for _ in 0..2000 {
            let text: String =
                (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            Challenge::parse(&text);
            let escaped = text.replace('\\', r"\\").replace('"', "\\\"");
            let challenge = Challenge::parse(&format!("Bearer scope=\"{escaped}\""));
            assert_eq!(challenge.unwrap().scope, Some(text));
        }
    }
}
