# Takes a vocabulary, a file of pairs and a CSV of token numbers. Prints each pair beside its tokens, up to token 0.
FILENAME == ARGV[1] { token[FNR - 1] = $0; next }
FILENAME == ARGV[2] { pair[FNR] = $0; next }
{
    text = ""
    count = split($0, ids, ",")
    for (i = 1; i <= count && ids[i] != 0; i++)
        text = text (i > 1 && target_split == "words" ? " " : "") (ids[i] in token ? token[ids[i]] : "<unknown>")
    print pair[FNR] " | " text
}
