//! Follows DDL as a server runs it, and checks each step against that server's catalogue and rows.
//!
//! A script has one statement a line. By default every server must accept it, and it must be derived with no rewrite.
//! Marks before it say otherwise: `?` some servers refuse it, `~` it may rewrite rows, `!` the definition may be in
//! doubt, and `<` the server logs other text than it was sent.

mod follower;
mod random;

use follower::on_each_server;

macro_rules! scripts {
    ($($test:ident: $file:literal,)*) => {$(
        #[test]
        fn $test() {
            on_each_server(concat!("ddl_", $file), |follower| {
                let lines = include_str!(concat!($file, ".sql")).lines();
                lines.filter(|line| !line.is_empty() && !line.starts_with("--")).for_each(|line| follower.step(line));
            });
        }
    )*};
}

scripts! {
    types_and_character_sets_match_the_catalogue: "types",
    old_rows_get_the_values_that_the_server_gives_them: "values",
    keys_and_foreign_keys_match_the_catalogue: "keys",
    awkward_syntax_is_read_as_the_server_reads_it: "syntax",
}

#[test]
fn random_alterations_match_the_server() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    on_each_server("ddl_random", |follower| random::run(follower, seed));
}
