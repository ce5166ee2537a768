//! Signing in and out.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use maud::html;

use super::fields::Fields;
use super::layout::document;
use super::layout::go_to;
use crate::handling::{Answer, App, Token};

/// The sign-in page, which leads on to the page `next`.
fn page(status: StatusCode, next: &str, error: Option<&str>) -> Response {
    let body = html! {
        main.gate {
            form.card.stack method="post" action="/sign-in" {
                h1.brand { img src="/assets/icon.svg" alt=""; "Sign in to ak" }
                @if let Some(error) = error { p.notice.bad role="alert" { (error) } }
                input type="hidden" name="next" value=(next);
                input name="username" value="ak" autocomplete="username" hidden;
                label {
                    "Token"
                    input type="password" name="token" autocomplete="current-password"
                        required autofocus;
                }
                p.hint {
                    "It is the daemon’s " code { "AK_API_TOKEN" }
                    ", or else in " code { "content/api-token" } " in its home."
                }
                button.primary { "Sign in" }
            }
        }
    };
    let mut response = document(status, "Sign in", body);
    response
        .headers_mut()
        .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    response
}

/// What a browser that has not signed in gets in place of the page `next`.
pub fn ask_for_token(next: &str) -> Response {
    page(StatusCode::UNAUTHORIZED, next, None)
}

pub async fn form() -> Answer {
    Ok(page(StatusCode::OK, "/", None))
}

pub async fn sign_in(State(app): State<Arc<App>>, headers: HeaderMap, fields: Fields) -> Answer {
    let next = fields
        .get("next")
        .filter(|next| is_own_page(next))
        .unwrap_or("/");
    if !app.token.matches(fields.text("token")) {
        let error = Some("That is not the token.");
        return Ok(page(StatusCode::UNAUTHORIZED, next, error));
    }
    let now = app.ak.clock.now();
    go_to_with_cookie(next, &app.token.sign_in_cookie(&headers, now))
}

pub async fn sign_out(headers: HeaderMap) -> Answer {
    go_to_with_cookie("/sign-in", &Token::sign_out_cookie(&headers))
}

/// Whether `link` stays on this site. A leading slash does not show that, because `//host` and
/// `/\host` lead a browser to another site, and it ignores tabs and line breaks.
fn is_own_page(link: &str) -> bool {
    let is_plain = link
        .bytes()
        .all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    is_plain && link.starts_with('/') && !link.starts_with("//")
}

fn go_to_with_cookie(path: &str, cookie: &str) -> Answer {
    let mut response = go_to(path)?;
    if let Ok(cookie) = cookie.parse() {
        response.headers_mut().insert(header::SET_COOKIE, cookie);
    }
    Ok(response)
}
