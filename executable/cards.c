#include "executable/cards.h"

/* The SXM forms with 80 GB, oldest first. */
const lks_card_rates lks_cards[] = {
    {"a100", 80, 1.8e12, 230e9, 24e9, 9e12, 17e12, 125e12, 250e12, 170e12, 200e12, 40e6},
    {"h100", 90, 3.0e12, 370e9, 50e9, 30e12, 50e12, 325e12, 650e12, 450e12, 400e12, 50e6},
    {0},
};

const lks_card_rates *lks_card_like(int capability) {
    const lks_card_rates *card = lks_cards;
    while (card[1].name && card[1].capability <= capability) card++;
    return card;
}
