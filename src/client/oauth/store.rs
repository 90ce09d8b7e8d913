//! The file that keeps the sign-in to one endpoint. Only its owner can read it.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::traffic::{folder, redact};

/// The format that is written, and the newest that can be read.
const VERSION: u64 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct SignIn {
    /// What the tokens are for, as its metadata names it.
    pub resource: String,
    pub issuer: String,
    /// The one address to which the refresh token and the client's secret go.
    pub token_endpoint: String,
    pub client: Client,
    /// The scopes that were asked for.
    pub scopes: Vec<String>,
    pub access_token: String,
    pub refresh_token: Option<String>,
    pub refresh_at: Option<Timestamp>,
}

/// How the authorization server knows this program.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Client {
    pub id: String,
    pub secret: Option<String>,
    /// The secret goes in the body of a request, and not in its `Authorization` header.
    pub posts_secret: bool,
    /// The user gave the id, so it cannot be replaced by registering again.
    pub is_given: bool,
    /// The port of the redirect address, or 0 for any.
    pub port: u16,
}

impl Client {
    /// Whether the id is the URL of a client metadata document, which holds for any issuer.
    pub fn is_portable(&self) -> bool {
        self.id.starts_with("https://") && self.secret.is_none()
    }
}

#[derive(Clone)]
pub struct Store {
    path: PathBuf,
}

impl Store {
    /// The file for `endpoint`, in the platform's state folder. `None` without a home folder.
    pub fn of(endpoint: &str) -> Option<Self> {
        let name = format!("{:x}.json", Sha256::digest(endpoint));
        Some(Self { path: folder::default().ok()?.with_file_name("sign-ins").join(name) })
    }

    /// Reads the sign-in, if there is one. From now on its secrets are masked.
    pub fn load(&self) -> Result<Option<SignIn>, String> {
        let bytes = match fs::read(&self.path) {
            // A home folder that cannot be entered must not keep anybody from an open server.
            Err(_) if !self.path.exists() => return Ok(None),
            bytes => bytes.map_err(|error| self.failure(error))?,
        };
        let file: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        if file["version"].as_u64() > Some(VERSION) {
            return Err(self.failure("a newer release wrote it; upgrade mcp-loupe"));
        }
        // The parser's own error might quote a token.
        let sign_in = SignIn::deserialize(&file["sign_in"]).map_err(|_| {
            self.failure("it is damaged; remove it with `mcp-loupe login --forget`")
        })?;
        redact::declare("access_token", &sign_in.access_token);
        sign_in.refresh_token.iter().for_each(|it| redact::declare("refresh_token", it));
        sign_in.client.secret.iter().for_each(|it| redact::declare("client_secret", it));
        Ok(Some(sign_in))
    }

    /// Waits until no other process changes the sign-in, and keeps them from it until the result is
    /// dropped.
    pub async fn lock(&self) -> Result<File, String> {
        let (folder, path) = (self.folder().to_owned(), self.path.with_extension("lock"));
        let locking = tokio::task::spawn_blocking(move || {
            folder::create_private(&folder)?;
            let file = File::create(path)?;
            file.lock().map(|()| file)
        });
        locking.await.map_err(io::Error::other).flatten().map_err(|error| self.failure(error))
    }

    /// Replaces the file in one step, so that a reader needs no lock.
    pub fn save(&self, _lock: &File, sign_in: &SignIn) -> Result<(), String> {
        let write = || -> io::Result<()> {
            // A temporary file is private from its start.
            let mut file = tempfile::NamedTempFile::new_in(self.folder())?;
            writeln!(file, "{:#}", serde_json::json!({"version": VERSION, "sign_in": sign_in}))?;
            file.as_file().sync_all()?;
            Ok(file.persist(&self.path).map(drop)?)
        };
        write().map_err(|error| self.failure(error))
    }

    /// Removes the sign-in. Says whether there was one.
    pub async fn remove(&self) -> Result<bool, String> {
        let _lock = self.lock().await?;
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(|error| self.failure(error)),
        }
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    fn failure(&self, cause: impl std::fmt::Display) -> String {
        format!("cannot use the sign-in in {}: {cause}", self.path.display())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_file_of_version_1_is_read_and_written_back_whole() {
        let file = serde_json::json!({"version": 1, "sign_in": {
            "resource": "https://a.example/mcp",
            "issuer": "https://b.example",
            "token_endpoint": "https://b.example/token",
            "client": {"id": "c", "secret": null, "posts_secret": true, "is_given": true, "port": 1},
            "scopes": ["read"],
            "access_token": "a",
            "refresh_token": "r",
            "refresh_at": "2027-01-02T03:04:05Z",
        }});
        let folder = tempfile::tempdir().unwrap();
        let store = Store { path: folder.path().join("sign-in.json") };
        fs::write(&store.path, file.to_string()).unwrap();
        store.save(&store.lock().await.unwrap(), &store.load().unwrap().unwrap()).unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&fs::read(&store.path).unwrap()).unwrap(), file);

        fs::write(&store.path, r#"{"version":1,"sign_in":"swordfish"}"#).unwrap();
        let error = store.load().err().unwrap();
        assert!(error.contains("--forget") && !error.contains("swordfish"), "{error}");
    }
}
