# awk -f compare.awk EXPECTED FOUND: the same words, and numbers that agree to 1 part in 10,000.
function is_number(word) { return word ~ /^-?[0-9.]+(e[-+][0-9]+)?$/ }
function size(x) { return x < 0 ? -x : x }
function agree(a, b) {
    if (!is_number(a) || !is_number(b) || (a b) !~ /[.e]/) return a == b
    return size(a - b) <= 1e-4 * size(a) + 1e-5
}
{ line = $0; gsub(/[][,{}]/, " & ") }
NR == FNR { wanted[++lines] = $0; next }
{
    same = split(wanted[++found], words) == NF
    for (i = 1; same && i <= NF; i++) same = agree(words[i], $i)
    if (!same) printf "line %d of %s is now: %s\n", FNR, ARGV[1], line
    failed += !same
}
END {
    if (found != lines) printf "%s has %d lines, and there are now %d\n", ARGV[1], lines, found
    exit failed || found != lines
}
