/* One direction of a connection, under either suite. It is the twin of relayd_protocol/keys.py. */
#define OPENSSL_SUPPRESS_DEPRECATED /* only the low-level SHA-256 can be copied without an allocation */
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdbool.h>

typedef struct {
    EVP_CIPHER_CTX *cipher;  /* suite 2 */
    SHA256_CTX inner, outer; /* suite 1: HMAC, with its padded key hashed once */
} Sealer;

static void hash_pad(SHA256_CTX *state, const uint8_t *key, uint8_t pad) {
    uint8_t block[SHA256_CBLOCK];
    for (size_t at = 0; at < sizeof block; at++) block[at] = pad ^ (at < KEY_BYTES ? key[at] : 0);
    SHA256_Init(state);
    SHA256_Update(state, block, sizeof block);
}

static bool sealer_init(Sealer *sealer, int suite, const uint8_t *key, bool seals) {
    if (suite == SUITE_ENCRYPTED) {
        sealer->cipher = EVP_CIPHER_CTX_new();
        return sealer->cipher && EVP_CipherInit_ex(sealer->cipher, EVP_chacha20_poly1305(), NULL, key, NULL, seals);
    }
    hash_pad(&sealer->inner, key, 0x36);
    hash_pad(&sealer->outer, key, 0x5C);
    return true;
}

static void sealer_free(Sealer *sealer) {
    EVP_CIPHER_CTX_free(sealer->cipher);
    OPENSSL_cleanse(sealer, sizeof *sealer);
}

static void sign(const Sealer *sealer, const uint8_t *data, size_t size, uint8_t *tag) {
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256_CTX state = sealer->inner;
    SHA256_Update(&state, data, size);
    SHA256_Final(digest, &state);
    state = sealer->outer;
    SHA256_Update(&state, digest, sizeof digest);
    SHA256_Final(digest, &state);
    memcpy(tag, digest, TAG_BYTES);
}

/* Encrypts or decrypts all but the header, which is the nonce. */
static bool run_cipher(EVP_CIPHER_CTX *cipher, uint8_t *data, size_t size) {
    uint8_t *body = data + sizeof(Header);
    int written;
    return EVP_CipherInit_ex(cipher, NULL, NULL, NULL, data, -1)
        && EVP_CipherUpdate(cipher, body, &written, body, (int)(size - sizeof(Header)));
}

/* Seals `size` bytes in place, and writes their tag after them. */
static bool sealer_seal(Sealer *sealer, uint8_t *data, size_t size) {
    int written;
    if (!sealer->cipher) return sign(sealer, data, size, data + size), true;
    return run_cipher(sealer->cipher, data, size)
        && EVP_CipherFinal_ex(sealer->cipher, data + size, &written)
        && EVP_CIPHER_CTX_ctrl(sealer->cipher, EVP_CTRL_AEAD_GET_TAG, TAG_BYTES, data + size);
}

/* Opens `size` bytes in place. Returns whether the tag after them is right. */
static inline bool sealer_open(Sealer *sealer, uint8_t *data, size_t size) {
    uint8_t tag[TAG_BYTES];
    int written;
    if (!sealer->cipher) return sign(sealer, data, size, tag), !CRYPTO_memcmp(tag, data + size, TAG_BYTES);
    return run_cipher(sealer->cipher, data, size)
        && EVP_CIPHER_CTX_ctrl(sealer->cipher, EVP_CTRL_AEAD_SET_TAG, TAG_BYTES, data + size)
        && EVP_CipherFinal_ex(sealer->cipher, tag, &written) > 0;
}
