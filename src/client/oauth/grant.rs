//! Gets tokens: registration, the authorization code flow with PKCE, and refreshing.

use std::time::Duration;

use http::{HeaderMap, Method, Request, StatusCode, header};
use jiff::Timestamp;
use oauth2::{
    AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet,
    EndpointSet, PkceCodeChallenge, RedirectUrl, RefreshToken, RequestTokenError, Scope,
    TokenResponse, TokenUrl,
    basic::{BasicClient, BasicRequestTokenError, BasicTokenResponse},
};
use reqwest::Url;
use serde_json::{Value, json};

use super::{
    Agent, Browser, Discovery,
    agent::Unanswered,
    redirect::{Parameters, Redirect},
    store::{Client, SignIn},
};
use crate::{
    client::{router::SIGN_IN_TIMEOUT, web::bare},
    lint::oauth::lists,
    protocol::{Http, Side},
    traffic::redact::declare,
};

/// How long before its end a token is refreshed, unless that is over half of its life.
const REFRESH_MARGIN: Duration = Duration::from_secs(30);
const GIVE_CLIENT: &str = "register a client there, and give `mcp-loupe login` its --client-id";

type TokenClient =
    BasicClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;

/// Has the user grant `scopes`. Unless the `client` is a given one, it is registered first.
pub async fn authorize(
    agent: &Agent,
    found: &Discovery,
    client: Client,
    scopes: Vec<String>,
    browser: Browser,
) -> Result<SignIn, String> {
    let text = |member: &str| found.issuer[member].as_str().unwrap_or_default().to_owned();
    let redirect = Redirect::bind(client.port).await.map_err(|error| {
        format!("cannot listen on port {}: {error}; free it, or give another --port", client.port)
    })?;
    let client = match client.is_given {
        true => Client { posts_secret: posts_secret(&found.issuer), ..client },
        false => register(agent, &found.issuer, &redirect.uri, &scopes, client.port).await?,
    };
    let sign_in = SignIn {
        resource: found.resource["resource"].as_str().map_or(bare(&agent.endpoint), Into::into),
        issuer: text("issuer"),
        token_endpoint: text("token_endpoint"),
        client,
        scopes,
        access_token: String::new(),
        refresh_token: None,
        refresh_at: None,
    };
    let oauth = token_client(&sign_in)?
        .set_auth_uri(AuthUrl::new(text("authorization_endpoint")).map_err(invalid_url)?)
        .set_redirect_uri(RedirectUrl::new(redirect.uri.clone()).map_err(invalid_url)?);
    let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
    declare("code_verifier", verifier.secret());
    let mut request = oauth
        .authorize_url(CsrfToken::new_random)
        .set_pkce_challenge(challenge)
        .add_scopes(sign_in.scopes.iter().cloned().map(Scope::new))
        .add_extra_param("resource", &sign_in.resource);
    if sign_in.scopes.iter().any(|scope| scope == "offline_access") {
        // OpenID Connect grants that scope only with this.
        request = request.add_extra_param("prompt", "consent");
    }
    let (url, state) = request.url();
    let answer = visit(agent, &url, state, redirect, browser).await?;
    let tokens = oauth
        .exchange_code(code_in(&answer, &found.issuer)?)
        .set_pkce_verifier(verifier)
        .add_extra_param("resource", &sign_in.resource)
        .request_async(agent)
        .await;
    Ok(with_tokens(sign_in, &tokens.map_err(explain)?))
}

/// The sign-in with new tokens, or `None` if the authorization server has ended it.
pub async fn refresh(agent: &Agent, sign_in: SignIn) -> Result<Option<SignIn>, String> {
    let Some(token) = sign_in.refresh_token.clone().map(RefreshToken::new) else { return Ok(None) };
    let tokens = token_client(&sign_in)?
        .exchange_refresh_token(&token)
        .add_extra_param("resource", &sign_in.resource)
        .request_async(agent)
        .await;
    match tokens {
        Ok(tokens) => Ok(Some(with_tokens(sign_in, &tokens))),
        Err(RequestTokenError::ServerResponse(refusal))
            if !matches!(refusal.error().as_ref(), "server_error" | "temporarily_unavailable") =>
        {
            Ok(None)
        }
        Err(error) => Err(explain(error)),
    }
}

async fn register(
    agent: &Agent,
    issuer: &Value,
    redirect: &str,
    scopes: &[String],
    port: u16,
) -> Result<Client, String> {
    let endpoint = issuer["registration_endpoint"].as_str().ok_or_else(|| {
        let takes_document = issuer["client_id_metadata_document_supported"] == true;
        let other = if takes_document { ", or the URL of a client metadata document" } else { "" };
        format!("the authorization server has no dynamic registration; {GIVE_CLIENT}{other}")
    })?;
    let method = match &issuer["token_endpoint_auth_methods_supported"] {
        methods if methods.is_null() || lists(methods, "none") => "none",
        _ if posts_secret(issuer) => "client_secret_post",
        _ => "client_secret_basic",
    };
    let grants = &issuer["grant_types_supported"];
    let grants = ["authorization_code", "refresh_token"]
        .into_iter()
        .filter(|grant| grants.is_null() || lists(grants, grant));
    let mut metadata = json!({
        "client_name": "mcp-loupe",
        "application_type": "native",
        "redirect_uris": [redirect],
        "grant_types": Vec::from_iter(grants),
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    });
    // Some servers allow a client only the scopes that it names, and others refuse any but their own.
    let known = &issuer["scopes_supported"];
    if !scopes.is_empty() && scopes.iter().all(|scope| known.is_null() || lists(known, scope)) {
        metadata["scope"] = scopes.join(" ").into();
    }
    let request = Request::post(endpoint).header(header::CONTENT_TYPE, "application/json");
    let request = request.body(metadata.to_string().into_bytes()).map_err(invalid_url)?;
    let response = agent.send(request).await.map_err(|error| error.to_string())?;
    let answer: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    let text = |member: &str| answer[member].as_str();
    let id = text("client_id").filter(|_| response.status().is_success()).ok_or_else(|| {
        let cause = text("error_description").or(text("error")).unwrap_or("no `client_id`");
        let status = response.status();
        format!("registration at {endpoint} got HTTP {status} ({cause}); {GIVE_CLIENT}")
    })?;
    let method = text("token_endpoint_auth_method").unwrap_or(method);
    let secret = text("client_secret").filter(|secret| !secret.is_empty());
    Ok(Client {
        id: id.into(),
        secret: secret.map(String::from),
        posts_secret: method != "client_secret_basic",
        is_given: false,
        port,
    })
}

fn posts_secret(issuer: &Value) -> bool {
    let methods = &issuer["token_endpoint_auth_methods_supported"];
    lists(methods, "client_secret_post") && !lists(methods, "client_secret_basic")
}

/// Sends the browser to `url`. Its whole visit is recorded as one exchange that ends in a redirect.
async fn visit(
    agent: &Agent,
    url: &Url,
    state: CsrfToken,
    redirect: Redirect,
    browser: Browser,
) -> Result<Parameters, String> {
    agent.admit(url).await.map_err(|error| error.to_string())?;
    let http = agent.begin(url);
    agent.record(Side::Client, Http { method: Some(Method::GET), ..http.clone() }, &[]).await;
    browser(url);
    let (uri, answer) = redirect.answer(state.into_secret()).await.ok_or_else(|| {
        format!("the browser did not come back in {SIGN_IN_TIMEOUT:?}; see what its page says")
    })?;
    answer.get("code").inspect(|code| declare("code", code));
    let location = uri.to_string().parse().map(|location| (header::LOCATION, location));
    let (status, headers) = (Some(StatusCode::FOUND), HeaderMap::from_iter(location).into());
    agent.record(Side::Server, Http { status, headers, ..http }, &[]).await;
    Ok(answer)
}

/// The code in an answer. Nothing of one is believed before its `iss` is checked (RFC 9207).
fn code_in(answer: &Parameters, issuer: &Value) -> Result<AuthorizationCode, String> {
    let expected = issuer["issuer"].as_str().unwrap_or_default();
    match answer.get("iss") {
        Some(iss) if iss != expected => {
            return Err(format!("the answer's `iss` is {iss}, not the issuer {expected}"));
        }
        None if issuer["authorization_response_iss_parameter_supported"] == true => {
            return Err("the answer lacks the `iss` that the issuer's metadata promises".into());
        }
        _ => {}
    }
    if let Some(error) = answer.get("error") {
        let detail = answer.get("error_description").map(|it| format!(" ({it})"));
        return Err(format!("the authorization server says {error}{}", detail.unwrap_or_default()));
    }
    Ok(AuthorizationCode::new(answer.get("code").ok_or("the answer has no `code`")?.clone()))
}

fn token_client(SignIn { client, token_endpoint, .. }: &SignIn) -> Result<TokenClient, String> {
    let method = if client.posts_secret { AuthType::RequestBody } else { AuthType::BasicAuth };
    let oauth = BasicClient::new(ClientId::new(client.id.clone())).set_auth_type(method);
    let oauth = oauth.set_token_uri(TokenUrl::new(token_endpoint.clone()).map_err(invalid_url)?);
    let Some(secret) = &client.secret else { return Ok(oauth) };
    declare("client_secret", secret);
    Ok(oauth.set_client_secret(ClientSecret::new(secret.clone())))
}

fn with_tokens(sign_in: SignIn, tokens: &BasicTokenResponse) -> SignIn {
    let life = tokens.expires_in().map(|life| life - REFRESH_MARGIN.min(life / 2));
    let refresh_token = tokens.refresh_token().map(|token| token.secret().clone());
    SignIn {
        access_token: tokens.access_token().secret().clone(),
        refresh_token: refresh_token.or(sign_in.refresh_token),
        refresh_at: life.and_then(|life| Timestamp::now().checked_add(life).ok()),
        ..sign_in
    }
}

fn explain(error: BasicRequestTokenError<Unanswered>) -> String {
    match error {
        RequestTokenError::ServerResponse(refusal) => format!("the token endpoint says {refusal}"),
        RequestTokenError::Request(failure) => failure.to_string(),
        RequestTokenError::Parse(cause, _) => {
            format!("the token endpoint's answer cannot be read: {cause}")
        }
        RequestTokenError::Other(cause) => format!("the token endpoint failed: {cause}"),
    }
}

fn invalid_url(error: impl std::fmt::Display) -> String {
    format!("an address of the authorization server is not valid: {error}")
}
