/* A fixed SQLite job. `ledger PERCENT` does that share of the usual work in `checksum`. */
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

static long rounds;

__attribute__((noipa)) static void checksum(sqlite3_context *context, int count, sqlite3_value **values) {
    const unsigned char *text = sqlite3_value_text(values[count - 1]);
    int length = sqlite3_value_bytes(values[count - 1]);
    unsigned sum = 1;
    for (long round = 0; round < rounds; round++)
        for (int index = 8; index < length; index++) sum = (sum ^ text[index]) * 16777619u;
    sqlite3_result_int(context, sum % 5000);
}

static const char JOB[] =
    "CREATE TABLE entries(id INTEGER PRIMARY KEY, account INTEGER, amount REAL, memo TEXT);"
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 250000),"
    "  memos(i, memo) AS (SELECT i, printf('invoice %x of batch %d', i * 2654435761, i % 977) FROM n)"
    "  INSERT INTO entries SELECT i, checksum(memo), i * 7919 % 10007 / 100.0, memo FROM memos;"
    "CREATE INDEX by_account ON entries(account, amount);"
    "CREATE INDEX by_memo ON entries(memo);"
    "CREATE INDEX by_amount ON entries(amount);"
    "SELECT account, sum(amount), max(memo) FROM entries GROUP BY account ORDER BY 2;"
    "SELECT count(*) FROM entries WHERE memo LIKE '%a%batch 1%';"
    "UPDATE entries SET amount = amount * 1.02 WHERE id % 5 = 0;"
    "DELETE FROM entries WHERE account % 7 = 0;";

int main(int count, char **arguments) {
    sqlite3 *database;
    char *error;
    rounds = (count > 1 ? atol(arguments[1]) : 100) / 5;
    sqlite3_open(":memory:", &database);
    sqlite3_create_function(database, "checksum", 1, SQLITE_UTF8, NULL, checksum, NULL, NULL);
    if (sqlite3_exec(database, JOB, NULL, NULL, &error) == SQLITE_OK) return 0;
    fprintf(stderr, "%s\n", error);
    return 1;
}
