# Deals pairs into train.tsv and test.tsv in the folder $work, and prints the most tokens in a source and in a target.
# Every tenth source is for testing, with all its pairs. Ten of those pairs also go to shown.tsv and shown.txt.

# Counting characters means skipping the bytes that continue one in UTF-8.
function count_tokens(text, way,    words) {
    if (way == "words") return split(text, words, " ")
    gsub(/[\200-\277]/, "", text)
    return length(text)
}

# So that quotes in the text stay text.
function quoted(text) {
    gsub(/"/, "\"\"", text)
    return "\"" text "\""
}

function fail(message) {
    print "error: " message >"/dev/stderr"
    failed = 1
    exit 1
}

BEGIN {
    FS = OFS = "\t"
    train = ENVIRON["work"] "/train.tsv"
    test = ENVIRON["work"] "/test.tsv"
    shown = ENVIRON["work"] "/shown"
    print "source", "target" >train
    print "source", "target" >test
    print "source" >(shown ".tsv")
}

{ sub(/^\357\273\277/, ""); sub(/\r$/, "") }
/^[ \t]*$/ { next }
$1 !~ /[^ ]/ || $2 !~ /[^ ]/ { fail(FILENAME ":" FNR ": expected a source, a tab and a target") }

{
    if (!($1 in number)) number[$1] = ++sources
    held_out = number[$1] % 10 == 0
    print quoted($1), quoted($2) >(held_out ? test : train)
    if (held_out) { test_source[++tests] = $1; test_target[tests] = $2 }
    if ((n = count_tokens($1, source_split)) > source_length) source_length = n
    if ((n = count_tokens($2, target_split)) > target_length) target_length = n
}

END {
    if (failed) exit 1
    if (!tests) fail("there must be at least 10 different sources")
    for (i = tests; i > 0; i -= int((tests + 9) / 10)) {
        print quoted(test_source[i]) >(shown ".tsv")
        print test_source[i] " | " test_target[i] >(shown ".txt")
    }
    print source_length, target_length
}
