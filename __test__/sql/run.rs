//! `sql FILE` runs the SQL on each line of standard input, and answers each with a line of JSON: the
//! rows of the last statement. Node 20 has no SQLite of its own.

use rusqlite::{Batch, Connection, fallible_iterator::FallibleIterator, types::ValueRef};
use serde_json::{Map, Value};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let connection = Connection::open(std::env::args().nth(1).ok_or("usage: sql FILE")?)?;
    for line in std::io::stdin().lines() {
        let (line, mut found) = (line?, Vec::new());
        let mut statements = Batch::new(&connection, &line);
        while let Some(mut statement) = statements.next()? {
            let names: Vec<_> = statement.column_names().map(String::from).collect();
            let columns = |row: &rusqlite::Row| {
                Ok(names
                    .iter()
                    .enumerate()
                    .map(|(at, name)| (name.clone(), json(row.get_ref_unwrap(at))))
                    .collect())
            };
            found = statement
                .query_map([], columns)?
                .collect::<Result<Vec<Map<_, _>>, _>>()?;
        }
        println!("{}", Value::from(found));
    }
    Ok(())
}

fn json(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
    }
}
