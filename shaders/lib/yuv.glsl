// Reads 4:2:0 frames as RGB bytes. YUV says whether none, some or all of the batch's images are frames.
// Rows and columns count from the first pixel that a result reads.
struct Frame {
    ivec4 luma;    // It holds the first byte and the pitch.
    ivec4 chroma;  // It holds the first U and V, their pitch, and their step, which is 0 for RGB.
    ivec4 phase;   // It holds the first row's and column's parity, black's level and the gain of Y.
    ivec4 gains;   // It holds the gains of V in red, of V and U in green, and of U in blue.
};

#define is_yuv(frame) (YUV == 2 || frame.chroma.w > 0)

Frame frame_of(int image, ivec4 luma) {
    return Frame(luma, descriptor(image, CHROMA), descriptor(image, PHASE), descriptor(image, GAINS));
}

// Returns each pixel's red, green and blue, in the low bytes of a word.
uvec4 converted(Frame frame, ivec4 y, ivec4 u, ivec4 v) {
    y = max(y - frame.phase.z, 0) * frame.phase.w + (1 << 19), u -= 128, v -= 128;
    ivec4 red = y + v * frame.gains.x;
    ivec4 green = y + v * frame.gains.y + u * frame.gains.z;
    ivec4 blue = y + u * frame.gains.w;
    red = clamp(red >> 20, 0, 255), green = clamp(green >> 20, 0, 255), blue = clamp(blue >> 20, 0, 255);
    return uvec4(red | green << 8 | blue << 16);
}

ivec4 bytes_at(ivec4 places) {
    uvec4 words;
    unrolled(i, 4) words[i] = word_with(places[i]);
    return ivec4(words >> (places & 3) * 8 & 0xff);
}

// Does what `bytes_at` does in two loads, for places that are at most four past the first.
ivec4 bytes_near(ivec4 places) {
    bvec4 is_next = notEqual(places >> 2, places.xxxx >> 2);
    uvec4 words = mix(uvec4(word_with(places.x)), uvec4(word_with(places.x + 4)), is_next);
    return ivec4(words >> (places & 3) * 8 & 0xff);
}

ivec4 chroma_offsets(Frame frame, ivec4 rows, ivec4 columns) {
    return (rows + frame.phase.x >> 1) * frame.chroma.z + (columns + frame.phase.y >> 1) * frame.chroma.w;
}

uvec4 pixels_at(Frame frame, ivec4 rows, ivec4 columns) {
    ivec4 luma = frame.luma.x + rows * frame.luma.y + columns;
    ivec4 chroma = chroma_offsets(frame, rows, columns);
    ivec4 y = bytes_at(luma);
    ivec4 u = bytes_at(frame.chroma.x + chroma), v = bytes_at(frame.chroma.y + chroma);
    return converted(frame, y, u, v);
}

#define sixteen_from(byte) straddled(quad_with(byte), quad_with((byte) + 16), byte)

ivec4 picked(uvec4 sixteen, ivec4 offsets) {
    bvec4 is_odd = notEqual(offsets & 4, ivec4(0)), is_late = greaterThan(offsets, ivec4(7));
    uvec4 early = mix(sixteen.xxxx, sixteen.yyyy, is_odd), late = mix(sixteen.zzzz, sixteen.wwww, is_odd);
    uvec4 words = mix(early, late, is_late);
    return ivec4(words >> (offsets & 3) * 8 & 0xff);
}

// Reads four pixels that are within 13 columns of each other, and the pixel after each. It takes a
// quarter of the loads that `pixels_at` would.
void pairs_near(Frame frame, int row, ivec4 columns, out uvec4 left, out uvec4 right) {
    int first = min(columns.x, columns.w);
    int first_chroma = chroma_offsets(frame, ivec4(row), ivec4(first)).x;
    int luma = frame.luma.x + row * frame.luma.y + first;
    uvec4 y = sixteen_from(luma);
    uvec4 u = sixteen_from(frame.chroma.x + first_chroma);
    uvec4 v = sixteen_from(frame.chroma.y + first_chroma);
    unrolled(k, 2) {
        ivec4 chroma = chroma_offsets(frame, ivec4(row), columns + k) - first_chroma;
        right = converted(frame, picked(y, columns + k - first), picked(u, chroma), picked(v, chroma));
        if (k == 0) left = right;
    }
}

// Returns four neighbouring pixels, as the twelve bytes that an image in RGB would have there.
uvec3 run_at(Frame frame, int row, int column) {
    ivec4 columns = column + ivec4(0, 1, 2, 3);
    ivec4 luma = frame.luma.x + row * frame.luma.y + columns;
    ivec4 chroma = chroma_offsets(frame, ivec4(row), columns);
    ivec4 y = bytes_near(luma);
    ivec4 u = bytes_near(frame.chroma.x + chroma), v = bytes_near(frame.chroma.y + chroma);
    uvec4 pixels = converted(frame, y, u, v);
    return pixels.xyz >> uvec3(0, 8, 16) | pixels.yzw << uvec3(24, 16, 8);
}
