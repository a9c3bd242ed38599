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

const SECOND_HEADER: &str = "its first row has words where the others have numbers: if that is the \
                             header, remove the row above it, and if it has no value, leave it empty";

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
    let (name, mut notes) = (input.name.clone(), Notes::default());
    header
        .lines_above(&input)
        .into_iter()
        .for_each(|it| notes.skip_line("row above the header", it));
    let has_decimal_commas = has_decimal_commas(&input.head);
    let tally = header.rows(input, |row| {
        let mut untitled = (0..header.titles.len()).filter(|at| header.titles[*at].is_empty());
        if let Some(column) = untitled.find(|column| row.cell(Some(*column)).is_some()) {
            return Err(row.error(Some(column), "this column has no name in the header"));
        }
        let name = Cow::from(row.cell(Some(titled[0])).unwrap_or_default());
        let values = titled[1..].iter().map(|column| value(row, *column, has_decimal_commas));
        let cells = [Ok(name)].into_iter().chain(values).collect::<Result<Vec<_>, _>>()?;
        table
            .push(&Vec::from_iter(cells.iter().map(|cell| &**cell)))
            .map_err(|it| row.error(None, it))
    })?;
    notes.append(tally.finish_whole()?);
    match has_second_header(&table) {
        true => Err(InputError::of(&name, SECOND_HEADER)),
        false => Ok((table, notes)),
    }
}

/// Whether the first row has words above every column that is otherwise of numbers.
fn has_second_header(table: &Table) -> bool {
    let is_number = |cell: &str| cell.parse::<f64>().is_ok();
    let cells = |column| table.rows().filter_map(move |mut row| row.nth(column));
    let mut numeric = (1..table.columns().len())
        .filter(|column| {
            cells(*column).skip(1).any(is_number)
                && cells(*column).skip(1).all(|it| it.is_empty() || is_number(it))
        })
        .peekable();
    numeric.peek().is_some()
        && numeric.all(|it| cells(it).next().is_some_and(|it| !it.is_empty() && !is_number(it)))
}

/// Whether a file with semicolons has a number such as `0,526`, which cannot be of thousands.
fn has_decimal_commas(head: &str) -> bool {
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    let mut numbers = head.split([';', '\r', '\n']).filter_map(|cell| cell.trim().split_once(','));
    head.contains(';')
        && numbers
            .any(|(whole, part)| digits(whole) && digits(part) && (whole == "0" || part.len() != 3))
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
fn value<'a>(
    row: &'a Row,
    column: usize,
    has_decimal_commas: bool,
) -> Result<Cow<'a, str>, InputError> {
    let text = row.cell(Some(column)).unwrap_or_default();
    let may_be_grouped = row.numbers() == Numbers::Unknown && text.matches('.').count() == 1;
    if !text.contains(',') && !may_be_grouped {
        return Ok(text.into());
    } else if has_decimal_commas && !may_be_grouped && text.replace(',', ".").parse::<f64>().is_ok()
    {
        return Ok(text.replace(',', ".").into());
    }
    let is_number = row.parse(Some(column), |text| {
        match row.numbers().number(text.strip_prefix('-').unwrap_or(text)) {
            Err(ambiguous @ BadValue::Ambiguous(_)) => Err(ambiguous),
            read => Ok(read.is_ok()),
        }
    })?;
    Ok(if is_number == Some(true) { text.replace(',', ".").into() } else { text.into() })
}
