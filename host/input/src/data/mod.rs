//! An operator's data table, from CSV or JSON. A policy would act on what is missing, so a file is
//! read whole or not at all.

mod json;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::io::{Cursor, Read};

use proffer_allocator::data::{MAX_TABLE_BYTES, Table};

use crate::table::{Header, Row};
use crate::values::{BadValue, Numbers};
use crate::{Input, InputError, Notes};

/// Also says what was passed over, such as a title.
pub fn read(Input { name, head, stream }: Input) -> Result<(Table, Notes), InputError> {
    let mut bytes = Vec::new();
    let read = stream.take(MAX_TABLE_BYTES as u64 + 1).read_to_end(&mut bytes);
    read.map_err(|error| InputError::of(&name, error))?;
    if bytes.len() > MAX_TABLE_BYTES {
        let problem = format!("it is over a table's limit of {} MiB", MAX_TABLE_BYTES >> 20);
        return Err(InputError::of(&name, problem));
    } else if str::from_utf8(&bytes).is_err() {
        return Err(InputError::of(&name, "this is not UTF-8 text: save it as UTF-8"));
    }
    match head.trim_start().starts_with(['{', '[']) {
        true => Ok((json::read(&name, &bytes)?, Notes::default())),
        false => read_csv(Input { name, head, stream: Box::new(Cursor::new(bytes)) }),
    }
}

fn read_csv(input: Input) -> Result<(Table, Notes), InputError> {
    let header = Header::guess(&input).ok_or_else(|| InputError::of(&input.name, "it is empty"))?;
    let titled = header.others(&[]);
    let titles = Vec::from_iter(titled.iter().map(|column| header.titles[*column].clone()));
    if holds_values(&titles) {
        let cure = "this row holds values: put one above it that names every column";
        return Err(header.error(&input, cure));
    }
    let mut table = Table::new(titles).map_err(|error| header.error(&input, error))?;
    let mut notes = Notes::default();
    header
        .lines_above(&input)
        .into_iter()
        .for_each(|it| notes.skip_line("row above the header", it));
    let tally = header.rows(input, |row| {
        let mut untitled = (0..header.titles.len()).filter(|at| header.titles[*at].is_empty());
        if let Some(column) = untitled.find(|column| row.cell(Some(*column)).is_some()) {
            return Err(row.error(Some(column), "this column has no name in the header"));
        }
        let name = Cow::from(row.cell(Some(titled[0])).unwrap_or_default());
        let values = titled[1..].iter().map(|column| value(row, *column));
        let cells = [Ok(name)].into_iter().chain(values).collect::<Result<Vec<_>, _>>()?;
        table
            .push(&Vec::from_iter(cells.iter().map(|cell| &**cell)))
            .map_err(|it| row.error(None, it))
    })?;
    notes.append(tally.finish_whole()?);
    Ok((table, notes))
}

/// Numbers name columns only when they count up, as hours and years do.
fn holds_values(titles: &[String]) -> bool {
    let numbers = titles.iter().filter_map(|title| title.replace(',', ".").parse::<f64>().ok());
    match Vec::from_iter(numbers.filter(|number| number.is_finite()))[..] {
        [] => false,
        [_] => true,
        ref numbers => numbers.windows(2).any(|pair| pair[1] != pair[0] + 1.0),
    }
}

/// A cell, with a decimal comma made a point so that a policy can read the number.
fn value<'a>(row: &'a Row, column: usize) -> Result<Cow<'a, str>, InputError> {
    let text = row.cell(Some(column)).unwrap_or_default();
    let may_be_grouped = row.numbers() == Numbers::Unknown && text.matches('.').count() == 1;
    if !text.contains(',') && !may_be_grouped {
        return Ok(text.into());
    }
    let is_number = row.parse(Some(column), |text| {
        match row.numbers().number(text.strip_prefix('-').unwrap_or(text)) {
            Err(ambiguous @ BadValue::Ambiguous(_)) => Err(ambiguous),
            read => Ok(read.is_ok()),
        }
    })?;
    Ok(if is_number == Some(true) { text.replace(',', ".").into() } else { text.into() })
}
