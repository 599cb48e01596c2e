//! One pass over a state: the bytes that are checked and hashed are the very bytes that are stored,
//! and none of them is written in clear or held in memory.

use std::io::{self, Read, Write};

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::codec::Writer;
use crate::run::Reading;
use crate::terraform::state::Content;

pub struct Capture {
    pub reading: Reading,
    pub size: u64,
    pub writer: Option<Result<Writer>>,
}

impl Capture {
    pub fn read(source: &mut dyn Read, writer: Option<Result<Writer>>) -> Result<Self> {
        let mut tee = Tee { source, hasher: Sha256::new(), size: 0, writer };
        let content = Content::read(&mut tee)?;
        io::copy(&mut tee, &mut io::sink())?;
        let reading = Reading { content, sha256: hex::encode(tee.hasher.finalize()) };
        Ok(Self { reading, size: tee.size, writer: tee.writer })
    }
}

struct Tee<'a> {
    source: &'a mut dyn Read,
    hasher: Sha256,
    size: u64,
    writer: Option<Result<Writer>>,
}

impl Read for Tee<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        self.size += count as u64;
        if let Some(Ok(writer)) = &mut self.writer
            && let Err(error) = writer.write_all(&buffer[..count])
        {
            self.writer = Some(Err(writer.explain(error)));
        }
        Ok(count)
    }
}
