# Writes `rows` made-up advertisement views to the file $out as JSON Lines, and prints the losses that bracket a model's.
# The odds of a click follow the site, the profile, and how many of the query's words are on the advertisement's topic.

# Park and Miller's generator, so that every awk makes the same rows.
function uniform() { return (seed = seed * 48271 % 2147483647) / 2147483647 }
function below(n) { return int(uniform() * n) }
function effect(id) { return sin(id * id) }
function log_loss(p, clicked) { return -log(clicked ? p : 1 - p) }

BEGIN {
    TOPICS = 4
    for (row = 0; row < rows; row++) {
        site = below(100)
        ad = below(100)

        query = ""
        on_topic = 0
        topic = below(TOPICS)
        words = 1 + below(8)
        for (i = 0; i < words; i++) {
            word = TOPICS * below(50) + (uniform() < 0.8 ? topic : below(TOPICS))
            on_topic += word % TOPICS == ad % TOPICS
            query = query (i ? " " : "") "word" word
        }

        logit = effect(site) + 3 * on_topic / words - 2
        profile = ""
        for (i = below(10); i >= 0; i--) {
            feature = 199 * below(500)
            logit += 0.6 * effect(feature)
            profile = profile feature (i ? ", " : "")
        }

        chance = 1 / (1 + exp(-logit))
        clicked = uniform() < chance
        clicks += clicked
        best += log_loss(chance, clicked)
        printf("{\"site\": \"site%d.example\", \"ad\": \"ad%d\", \"query\": \"%s\", \"profile\": {\"indices\": [%s]}, \"clicked\": %d}\n",
               site, ad, query, profile, clicked) >ENVIRON["out"]
    }
    rate = clicks / rows
    printf "loss of the click rate alone: %.4f\n", rate * log_loss(rate, 1) + (1 - rate) * log_loss(rate, 0)
    printf "loss of the true odds: %.4f\n", best / rows
}
