/* What a GPU does in a second, for estimates. The rates are the shares of NVIDIA's peaks that good kernels are reported
 * to reach; none has been measured here. */
#ifndef LKS_EXECUTABLE_CARDS_H
#define LKS_EXECUTABLE_CARDS_H

#define LKS_LAUNCH_SECONDS 1.5e-6 /* on any card */

typedef struct lks_card_rates {
    const char *name;
    int capability;
    double memory, link, host;     /* bytes: of its own memory, to the other cards, and from the host */
    double f64, f32, tf32;         /* FLOPs */
    double half, half_convolution; /* those of the libraries */
    double half_own;               /* of our kernels, with `mma.sync` */
    double cache_bytes;
} lks_card_rates;

/* They end with one that has no name. */
extern const lks_card_rates lks_cards[];

/* The one that is most like a GPU of that compute capability. */
const lks_card_rates *lks_card_like(int capability);

#endif
