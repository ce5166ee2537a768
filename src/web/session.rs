//! Signing in and out.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::Response;
use http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use maud::html;

use super::assets;
use super::fields::Fields;
use super::layout::{document, go_to};
use crate::handling::{Answer, App};

/// The sign-in page, which leads on to the page `next`.
fn page(status: StatusCode, next: &str, error: Option<&str>) -> Response {
    let body = html! {
        main.gate {
            form.card.stack method="post" action="/sign-in" {
                h1.brand { img src=(assets::url("icon.svg")) alt=""; "Sign in to ak" }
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

/// What a browser that has not signed in gets in place of an answer to `request`.
pub fn ask_for_token(request: &Request) -> Response {
    if request.method().is_safe() {
        return page(
            StatusCode::UNAUTHORIZED,
            path_and_query(request.uri()),
            None,
        );
    }
    // After signing in, the browser returns to the page of a form, but does not send it again.
    let referrer = request.headers().get(header::REFERER);
    let referrer = referrer.and_then(|link| Uri::try_from(link.as_bytes()).ok());
    let error = "Your session had ended, so nothing was done. What you typed is still on the page before this one.";
    page(
        StatusCode::UNAUTHORIZED,
        referrer.as_ref().map_or("/", path_and_query),
        Some(error),
    )
}

fn path_and_query(uri: &Uri) -> &str {
    uri.path_and_query().map_or("/", |link| link.as_str())
}

pub async fn form(uri: Uri) -> Answer {
    Ok(page(
        StatusCode::OK,
        next_page(&Fields::of_query(&uri)),
        None,
    ))
}

pub async fn sign_in(State(app): State<Arc<App>>, headers: HeaderMap, fields: Fields) -> Answer {
    let next = next_page(&fields);
    match app.token.current() {
        Some(token) if token.matches(fields.text("token")) => {
            go_to_with_cookie(next, &token.sign_in_cookie(&headers, app.ak.clock.now()))
        }
        _ => Ok(page(
            StatusCode::UNAUTHORIZED,
            next,
            Some("That is not the token."),
        )),
    }
}

pub async fn sign_out(State(app): State<Arc<App>>, headers: HeaderMap) -> Answer {
    match app.token.current() {
        Some(token) => go_to_with_cookie("/sign-in", &token.sign_out_cookie(&headers)),
        None => go_to("/sign-in"),
    }
}

fn next_page(fields: &Fields) -> &str {
    fields
        .get("next")
        .filter(|next| is_own_page(next))
        .unwrap_or("/")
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
