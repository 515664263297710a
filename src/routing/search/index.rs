//! The full-text index. A document scores by BM25 over its whole text, plus half that over its heading alone.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result};
use tantivy::collector::TopDocs;
use tantivy::directory::MmapDirectory;
use tantivy::postings::Postings;
use tantivy::query::{
    AllQuery, BooleanQuery, BoostQuery, ConstScoreQuery, Occur, Query, TermQuery, TermSetQuery,
};
use tantivy::schema::{
    Field, IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing, TextOptions, Value,
};
use tantivy::tokenizer::{
    Language, LowerCaser, RemoveLongFilter, SimpleTokenizer, Stemmer, StopWordFilter, TextAnalyzer,
};
use tantivy::{
    DocAddress, DocSet, IndexReader, IndexWriter, ReloadPolicy, Searcher, TantivyDocument, Term,
    doc,
};

use super::vectors;

const ANALYZER: &str = "signalbox";
/// The heading is part of the whole text too.
const HEADING_WEIGHT: f32 = 0.5;
const WRITER_MEMORY: usize = 64 << 20;
/// How much of a document's start is kept for embedding and reranking, in characters.
const GIST: usize = 2000;
/// A long text holds almost any common word somewhere. One that it is about comes more than once in so many words.
const SELDOM: u32 = 150;

pub struct Document {
    /// It changes whenever anything else does.
    pub key: String,
    pub group: String,
    pub heading: String,
    pub body: String,
    /// JSON, which comes back with a hit.
    pub data: String,
}

#[derive(Clone)]
pub struct Stored {
    pub key: String,
    pub group: String,
    pub gist: String,
    pub data: String,
}

/// From the most telling to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    Heading,
    Body,
    /// In the body, but too seldom for its length to be more than a passing mention.
    Passing,
    /// Only in other documents.
    Elsewhere,
    Absent,
}

pub struct Index {
    reader: IndexReader,
    index: tantivy::Index,
    fields: Fields,
    pub(super) vectors: vectors::Cache,
}

struct Fields {
    key: Field,
    group: Field,
    heading: Field,
    whole: Field,
    gist: Field,
    data: Field,
}

impl Index {
    /// In `folder`, or else in memory.
    pub fn open(folder: Option<&Path>) -> Result<Self> {
        let indexing = TextFieldIndexing::default()
            .set_tokenizer(ANALYZER)
            .set_index_option(IndexRecordOption::WithFreqs);
        let (words, mut schema) =
            (TextOptions::default().set_indexing_options(indexing), Schema::builder());
        let fields = Fields {
            key: schema.add_text_field("key", STRING | STORED),
            group: schema.add_text_field("group", STRING | STORED),
            heading: schema.add_text_field("heading", words.clone()),
            whole: schema.add_text_field("whole", words),
            gist: schema.add_text_field("gist", STORED),
            data: schema.add_text_field("data", STORED),
        };
        let index = match folder {
            Some(folder) => {
                tantivy::Index::open_or_create(MmapDirectory::open(folder)?, schema.build())?
            }
            None => tantivy::Index::create_in_ram(schema.build()),
        };
        let analyzer = TextAnalyzer::builder(SimpleTokenizer::default())
            .filter(RemoveLongFilter::limit(60))
            .filter(LowerCaser)
            .filter(
                StopWordFilter::new(Language::English)
                    .context("tantivy has no English stop words")?,
            )
            .filter(Stemmer::new(Language::English));
        index.tokenizers().register(ANALYZER, analyzer.build());
        let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
        Ok(Self { reader, index, fields, vectors: vectors::Cache::default() })
    }

    /// What the last [`Writer::commit`] said that it holds.
    pub fn stamp(&self) -> Result<Option<String>> {
        Ok(self.index.load_metas()?.payload)
    }

    pub fn keys(&self) -> Result<HashSet<String>> {
        let mut keys = HashSet::new();
        for segment in self.reader.searcher().segment_readers() {
            let inverted = segment.inverted_index(self.fields.key)?;
            let mut terms = inverted.terms().stream()?;
            while let Some((key, info)) = terms.next() {
                let holder =
                    inverted.read_postings_from_terminfo(info, IndexRecordOption::Basic)?.doc();
                keys.extend(
                    (!segment.is_deleted(holder))
                        .then(|| String::from_utf8_lossy(key).into_owned()),
                );
            }
        }
        Ok(keys)
    }

    pub fn writer(&self) -> Result<Writer<'_>> {
        // One thread, so that equal scores always come in the same order.
        Ok(Writer { index: self, inner: self.index.writer_with_num_threads(1, WRITER_MEMORY)? })
    }

    /// The best `limit`, each read only when it is asked for.
    pub fn matches(
        &self,
        text: &str,
        groups: Option<&[String]>,
        limit: usize,
    ) -> Result<impl ExactSizeIterator<Item = Result<(f32, Stored)>>> {
        let counts = self.words_of(text)?;
        let mut words: Vec<Box<dyn Query>> = Vec::new();
        for (word, count) in &counts {
            for (field, weight) in [(self.fields.heading, HEADING_WEIGHT), (self.fields.whole, 1.0)]
            {
                let term = TermQuery::new(
                    Term::from_field_text(field, word),
                    IndexRecordOption::WithFreqs,
                );
                words.push(Box::new(BoostQuery::new(Box::new(term), count * weight)));
            }
        }
        let mut query = BooleanQuery::union(words);
        if let Some(groups) = groups {
            let within = TermSetQuery::new(
                groups.iter().map(|group| Term::from_field_text(self.fields.group, group)),
            );
            let within = Box::new(ConstScoreQuery::new(Box::new(within), 0.0));
            query = BooleanQuery::new(vec![(Occur::Must, Box::new(query)), (Occur::Must, within)]);
        }
        self.top(&query, limit)
    }

    /// Each word as it is indexed, and how often it occurs.
    pub fn words_of(&self, text: &str) -> Result<BTreeMap<String, f32>> {
        let mut counts = BTreeMap::new();
        let mut analyzer = self.index.tokenizer_for_field(self.fields.whole)?;
        analyzer
            .token_stream(&spaced(text))
            .process(&mut |token| *counts.entry(token.text.clone()).or_default() += 1.0);
        Ok(counts)
    }

    /// Where each of `words` stands in `document`.
    pub(super) fn places(&self, document: &Stored, words: &[&String]) -> Result<Vec<Place>> {
        let searcher = self.reader.searcher();
        let key = Term::from_field_text(self.fields.key, &document.key);
        let query = TermQuery::new(key, IndexRecordOption::Basic);
        let found = searcher.search(&query, &TopDocs::with_limit(1).order_by_score())?;
        let (_, address) = found.first().context("the search index has changed; ask again")?;
        let segment = searcher.segment_reader(address.segment_ord);
        let length = segment.get_fieldnorms_reader(self.fields.whole)?.fieldnorm(address.doc_id);
        // A passage or a short skill has no room for asides.
        let is_long = document.gist.chars().count() == GIST;
        let passing = if is_long { length / SELDOM } else { 0 };
        let count = |field: Field, word: &str| -> Result<u32> {
            let term = Term::from_field_text(field, word);
            let postings = segment
                .inverted_index(field)?
                .read_postings(&term, IndexRecordOption::WithFreqs)?;
            let Some(mut postings) = postings else { return Ok(0) };
            let has =
                postings.doc() <= address.doc_id && postings.seek(address.doc_id) == address.doc_id;
            Ok(if has { postings.term_freq() } else { 0 })
        };
        let place = |word: &&String| {
            let times = count(self.fields.whole, word)?;
            Ok(if count(self.fields.heading, word)? > 0 {
                Place::Heading
            } else if times > passing {
                Place::Body
            } else if times > 0 {
                Place::Passing
            } else if searcher.doc_freq(&Term::from_field_text(self.fields.whole, word))? > 0 {
                Place::Elsewhere
            } else {
                Place::Absent
            })
        };
        words.iter().map(place).collect()
    }

    pub(super) fn all(&self) -> Result<impl Iterator<Item = Result<(f32, Stored)>>> {
        self.top(&AllQuery, usize::MAX)
    }

    pub(super) fn get(&self, key: &str) -> Result<Stored> {
        let query =
            TermQuery::new(Term::from_field_text(self.fields.key, key), IndexRecordOption::Basic);
        Ok(self.top(&query, 1)?.next().context("the search index has changed; ask again")??.1)
    }

    fn top<'i>(
        &'i self,
        query: &dyn Query,
        limit: usize,
    ) -> Result<impl ExactSizeIterator<Item = Result<(f32, Stored)>> + use<'i>> {
        let searcher = self.reader.searcher();
        let best = TopDocs::with_limit(limit.min(searcher.num_docs().try_into()?).max(1));
        let found = searcher.search(query, &best.order_by_score())?;
        Ok(found
            .into_iter()
            .map(move |(score, address)| Ok((score, self.stored(&searcher, address)?))))
    }

    fn stored(&self, searcher: &Searcher, address: DocAddress) -> Result<Stored> {
        let (found, Fields { key, group, gist, data, .. }) =
            (searcher.doc::<TantivyDocument>(address)?, &self.fields);
        let text = |field: &Field| {
            found.get_first(*field).and_then(|value| value.as_str()).unwrap_or_default().to_owned()
        };
        Ok(Stored { key: text(key), group: text(group), gist: text(gist), data: text(data) })
    }
}

pub struct Writer<'w> {
    index: &'w Index,
    inner: IndexWriter,
}

impl Writer<'_> {
    pub fn add(&mut self, Document { key, group, heading, body, data }: Document) -> Result<()> {
        let (fields, whole) = (&self.index.fields, format!("{heading}\n\n{body}"));
        self.inner.add_document(doc!(
            fields.key => key,
            fields.group => group,
            fields.heading => spaced(&heading),
            fields.whole => spaced(&whole),
            fields.gist => whole.chars().take(GIST).collect::<String>(),
            fields.data => data,
        ))?;
        Ok(())
    }

    pub fn remove(&mut self, key: &str) {
        self.inner.delete_term(Term::from_field_text(self.index.fields.key, key));
    }

    pub fn commit(mut self, stamp: &str) -> Result<()> {
        let mut prepared = self.inner.prepare_commit()?;
        prepared.set_payload(stamp);
        prepared.commit()?;
        self.inner.wait_merging_threads()?;
        Ok(self.index.reader.reload()?)
    }
}

pub fn is_cjk(letter: char) -> bool {
    matches!(letter, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}')
}

/// Chinese has no spaces, so each two neighbouring characters count as a word. That needs no dictionary of a plant's terms.
fn spaced(text: &str) -> String {
    let (mut spaced, mut letters, mut follows_cjk) =
        (String::with_capacity(text.len()), text.chars().peekable(), false);
    while let Some(letter) = letters.next() {
        // A line of Chinese is wrapped anywhere, also within a word.
        if is_cjk(letter)
            && letters.peek() == Some(&'\n')
            && letters.clone().nth(1).is_some_and(is_cjk)
        {
            letters.next();
        }
        match letters.peek().filter(|next| is_cjk(**next)) {
            _ if !is_cjk(letter) => spaced.push(letter),
            Some(next) => spaced.extend([' ', letter, *next, ' ']),
            None if !follows_cjk => spaced.extend([' ', letter, ' ']),
            None => {}
        }
        follows_cjk = is_cjk(letter);
    }
    spaced
}
