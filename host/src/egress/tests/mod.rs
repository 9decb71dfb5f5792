mod auth;
mod declared;
mod guards;
mod properties;
mod secrets;
mod tls;
