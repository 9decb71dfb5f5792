mod declared;
mod guards;
mod properties;
mod tls;
