use unicode_width::UnicodeWidthStr;

/// Prints aligned columns. Those whose numbers are in `left` are text; the rest are figures.
pub fn print<const N: usize>(heading: [&str; N], left: &[usize], rows: impl IntoIterator<Item = [String; N]>) {
    let rows: Vec<_> = [heading.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    for row in &rows {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let padding = " ".repeat(widths[column] - cell.width());
            if left.contains(&column) { format!("{cell}{padding}") } else { format!("{padding}{cell}") }
        });
        say!("{}", cells.collect::<Vec<_>>().join("  ").trim_end());
    }
}
