//! Terraform's JSON syntax, in which a key may repeat and an array stands for repeated blocks.

use std::fmt;

use anyhow::{Result, anyhow};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

pub enum Json {
    Object(Vec<(String, Json)>),
    Array(Vec<Json>),
    /// A string, or a number as Terraform converts it.
    Text(String),
    Other,
}

impl Json {
    /// Refuses more than 128 levels of nesting.
    pub fn parse(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|error| anyhow!("{error}"))
    }

    /// An object's members, or those of each object in an array.
    pub fn members(&self) -> Vec<(&str, &Self)> {
        match self {
            Self::Object(members) => members.iter().map(|(key, value)| (key.as_str(), value)).collect(),
            Self::Array(items) => items.iter().flat_map(Self::members).collect(),
            _ => Vec::new(),
        }
    }

    /// Every value at the end of a chain of keys.
    pub fn find(&self, keys: &[&str]) -> Vec<&Self> {
        let Some((key, rest)) = keys.split_first() else {
            return vec![self];
        };
        self.members().into_iter().filter(|(name, _)| name == key).flat_map(|(_, value)| value.find(rest)).collect()
    }

    /// The bodies of one block or of an array of blocks.
    pub fn bodies(&self) -> &[Self] {
        match self {
            Self::Array(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn text(&self) -> Option<String> {
        match self {
            Self::Text(text) => Some(text.clone()),
            _ => None,
        }
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Builder)
    }
}

struct Builder;

impl<'de> Visitor<'de> for Builder {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Json, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Json::Object)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Json, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Json::Array)
    }

    fn visit_str<E>(self, text: &str) -> Result<Json, E> {
        Ok(Json::Text(text.to_owned()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Json, E> {
        Ok(Json::Text(number.to_string()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Json, E> {
        Ok(Json::Text(number.to_string()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Json, E> {
        Ok(Json::Text(number.to_string()))
    }

    fn visit_bool<E>(self, _: bool) -> Result<Json, E> {
        Ok(Json::Other)
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Other)
    }
}
