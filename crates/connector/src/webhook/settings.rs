//! A webhook's URL and options, validated. Any of them may hold a secret, so no error quotes a value.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use client::options::parse_size;
use engine::query::export::{BigNumbers, ChangeFormat};
use model::error::{Error, ErrorCode, Result};
use percent_encoding::percent_decode_str;
use ureq::http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri};
use ureq::tls::{PemItem, RootCerts, parse_pem};
use url::Url;

use super::signature::SigningKeys;

/// A webhook has these options, besides those of every sink.
pub const WEBHOOK_OPTIONS: [&str; 7] =
    ["url", "format", "big_numbers", "headers", "secret", "max_body_size", "ca_certificate"];

/// These options are kept in the user mapping, and never shown.
pub const WEBHOOK_SECRETS: [&str; 3] = ["url", "headers", "secret"];

/// The sink sets these headers itself.
const RESERVED_HEADERS: [&str; 7] = [
    "connection",
    "content-length",
    "transfer-encoding",
    "expect",
    "webhook-id",
    "webhook-timestamp",
    "webhook-signature",
];

/// This is what nginx accepts by default.
const DEFAULT_BODY_BYTES: usize = 1 << 20;
const LARGEST_BODY_BYTES: usize = 64 << 20;

/// This has no `Debug`, so that its secrets cannot reach a log.
#[derive(Clone)]
pub struct WebhookSettings {
    /// The user and the password are not in here, but among the headers.
    pub(super) uri: Uri,
    origin: String,
    pub(super) format: ChangeFormat,
    pub(super) big_numbers: BigNumbers,
    pub(super) headers: HeaderMap,
    pub(super) keys: Option<SigningKeys>,
    pub(super) max_body_bytes: usize,
    pub(super) roots: RootCerts,
}

impl WebhookSettings {
    /// Reads pairs whose names are among [`WEBHOOK_OPTIONS`]. Of two with one name, the later counts.
    pub fn parse(options: &[(String, String)]) -> Result<Self> {
        if let Some((name, _)) = options.iter().find(|(name, _)| !WEBHOOK_OPTIONS.contains(&name.as_str())) {
            let hint = format!("Besides those of every sink, its options are {}.", WEBHOOK_OPTIONS.join(", "));
            let message = format!("unknown option \"{name}\"");
            return Err(Error::new(ErrorCode::BadArgument, message, "A webhook does not have it.", hint));
        }
        let option = |wanted: &str| options.iter().rfind(|(name, _)| name == wanted).map(|(_, value)| value.trim());
        let url = parse_url(option("url").unwrap_or_default())?;
        let mut headers = option("headers").map(parse_headers).transpose()?.unwrap_or_default();
        let uri = move_login_to_header(url.clone(), &mut headers)?;
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(concat!("mysql_cdc/", env!("CARGO_PKG_VERSION"))));
        Ok(Self {
            uri,
            origin: url.origin().ascii_serialization(),
            format: option("format").map(parse_format).transpose()?.unwrap_or_default(),
            big_numbers: option("big_numbers").map(parse_big_numbers).transpose()?.unwrap_or_default(),
            headers,
            keys: option("secret").map(parse_secret).transpose()?,
            max_body_bytes: option("max_body_size").map_or(Ok(DEFAULT_BODY_BYTES), parse_body_size)?,
            roots: option("ca_certificate").map_or(Ok(RootCerts::WebPki), parse_certificates)?,
        })
    }

    /// Returns the scheme, host and port, which is all of the URL that may be shown.
    pub fn origin(&self) -> &str {
        &self.origin
    }
}

fn invalid(option: &str, detail: impl Into<String>, hint: &str) -> Error {
    Error::new(ErrorCode::BadArgument, format!("invalid value for option \"{option}\""), detail, hint)
}

fn invalid_url(detail: impl Into<String>) -> Error {
    let hint = "Write it as 'https://user:password@host:port/path', with special characters percent-encoded.";
    Error::new(ErrorCode::BadArgument, "invalid URL for a webhook", detail, hint)
}

fn parse_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).map_err(|cause| invalid_url(format!("It cannot be read: {cause}.")))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(invalid_url("Its scheme is neither https nor http."));
    }
    // In `user:12/34@host` and `user:a@b/c@host`, a part of the password would be taken for the address, and be shown.
    let may_have_cut_password = url.port().is_some() || url.password().is_some();
    if may_have_cut_password && url[url::Position::BeforePath..].contains('@') {
        return Err(invalid_url("It has an @ after a /, ? or #, so it is not clear where its host begins."));
    }
    Ok(url)
}

fn move_login_to_header(mut url: Url, headers: &mut HeaderMap) -> Result<Uri> {
    if !url.username().is_empty() || url.password().is_some() {
        let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let value = format!("Basic {}", STANDARD.encode(Vec::from_iter(percent_decode_str(&login))));
        let value = HeaderValue::try_from(value).expect("a header can hold Base64");
        if headers.insert(AUTHORIZATION, value).is_some() {
            let detail = "It has Authorization, and the URL has a user or a password.";
            return Err(invalid("headers", detail, "Leave one of the two out."));
        }
        url.set_username("").and(url.set_password(None)).expect("an HTTP URL has a host");
    }
    url.set_fragment(None);
    url.as_str().parse().map_err(|_| invalid_url("It is too long, or has a character that HTTP does not allow."))
}

fn parse_headers(text: &str) -> Result<HeaderMap> {
    let bad = |detail: String| invalid("headers", detail, r#"Write it as {"Authorization": "Bearer …"}."#);
    let Ok(serde_json::Value::Object(members)) = serde_json::from_str(text) else {
        return Err(bad("It must be a JSON object.".into()));
    };
    let mut headers = HeaderMap::new();
    for (name, value) in members {
        let Ok(name) = HeaderName::try_from(name.trim()) else {
            return Err(bad("A header's name is empty, or has a character such as a space or a colon.".into()));
        };
        if RESERVED_HEADERS.contains(&name.as_str()) {
            return Err(invalid("headers", format!("The sink sets {name} itself."), "Leave that header out."));
        }
        let text = match value {
            serde_json::Value::String(text) => text,
            serde_json::Value::Number(_) | serde_json::Value::Bool(_) => value.to_string(),
            _ => return Err(bad(format!("The value of {name} is not a string."))),
        };
        let Ok(value) = HeaderValue::try_from(text.trim()) else {
            return Err(bad(format!("The value of {name} has a line break or another control character.")));
        };
        headers.try_append(name, value).map_err(|_| bad("It has too many headers.".into()))?;
    }
    Ok(headers)
}

fn parse_format(text: &str) -> Result<ChangeFormat> {
    match text.to_ascii_lowercase().as_str() {
        "changes" => Ok(ChangeFormat::Changes),
        "debezium" => Ok(ChangeFormat::Debezium),
        _ => Err(invalid("format", "It must be changes or debezium.", "Leave it out for changes.")),
    }
}

fn parse_big_numbers(text: &str) -> Result<BigNumbers> {
    let hint = "Choose string for a receiver that holds each number as a double.";
    BigNumbers::parse(text).ok_or_else(|| invalid("big_numbers", "It must be number or string.", hint))
}

fn parse_secret(text: &str) -> Result<SigningKeys> {
    let hint = "Make one with: echo whsec_$(openssl rand -base64 32)";
    SigningKeys::parse(text).ok_or_else(|| invalid("secret", "It must be whsec_ and then a key in Base64.", hint))
}

fn parse_body_size(text: &str) -> Result<usize> {
    parse_size(text).filter(|bytes| (1..=LARGEST_BODY_BYTES).contains(bytes)).ok_or_else(|| {
        invalid(
            "max_body_size",
            "It must be a size of up to 64 MB, such as 65536 or '100 kB'.",
            "Leave it out for 1 MB.",
        )
    })
}

fn parse_certificates(text: &str) -> Result<RootCerts> {
    let certificate = |item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    };
    let certificates = parse_pem(text.as_bytes()).map(certificate).collect::<Option<Vec<_>>>();
    let Some(certificates) = certificates.filter(|certificates| !certificates.is_empty()) else {
        let hint = "Give the text of the file, from -----BEGIN CERTIFICATE----- on, and not its path.";
        return Err(invalid("ca_certificate", "It must be one or more certificates in PEM form.", hint));
    };
    Ok(RootCerts::new_with_certs(&certificates))
}
