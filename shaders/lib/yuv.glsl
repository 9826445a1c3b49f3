// Reads 4:2:0 frames as RGB bytes. YUV says whether none, some or all of the batch's images are frames.
// Rows and columns count from the first pixel that a result reads.
struct Frame {
    ivec4 luma;    // The first byte and the pitch.
    ivec4 chroma;  // The first U and V, their pitch, and their step, which is 0 for an image in RGB.
    ivec4 phase;   // Whether the first row and column are odd; black's level; the gain of Y.
    ivec4 gains;   // Of V in red, of V and U in green, and of U in blue.
};

#define is_yuv(frame) (YUV == 2 || frame.chroma.w > 0)

Frame frame_of(int image, ivec4 luma) {
    return Frame(luma, descriptor(image, CHROMA), descriptor(image, PHASE), descriptor(image, GAINS));
}

// Each pixel's red, green and blue, in the low bytes of a word.
uvec4 converted(Frame frame, ivec4 y, ivec4 u, ivec4 v) {
    y = max(y - frame.phase.z, 0) * frame.phase.w + (1 << 19), u -= 128, v -= 128;
    ivec4 red = y + v * frame.gains.x, green = y + v * frame.gains.y + u * frame.gains.z, blue = y + u * frame.gains.w;
    return uvec4(clamp(red >> 20, 0, 255) | clamp(green >> 20, 0, 255) << 8 | clamp(blue >> 20, 0, 255) << 16);
}

ivec4 bytes_at(ivec4 places) {
    uvec4 words;
    unrolled(i, 4) words[i] = word_with(places[i]);
    return ivec4(words >> (places & 3) * 8 & 0xff);
}

// The same, for places that are at most four past the first.
ivec4 bytes_near(ivec4 places) {
    bvec4 is_next = notEqual(places >> 2, places.xxxx >> 2);
    return ivec4(mix(uvec4(word_with(places.x)), uvec4(word_with(places.x + 4)), is_next) >> (places & 3) * 8 & 0xff);
}

ivec4 chroma_offsets(Frame frame, ivec4 rows, ivec4 columns) {
    return (rows + frame.phase.x >> 1) * frame.chroma.z + (columns + frame.phase.y >> 1) * frame.chroma.w;
}

uvec4 pixels_at(Frame frame, ivec4 rows, ivec4 columns) {
    ivec4 luma = frame.luma.x + rows * frame.luma.y + columns, chroma = chroma_offsets(frame, rows, columns);
    return converted(frame, bytes_at(luma), bytes_at(frame.chroma.x + chroma), bytes_at(frame.chroma.y + chroma));
}

#define sixteen_from(byte) straddled(quad_with(byte), quad_with((byte) + 16), byte)

ivec4 picked(uvec4 sixteen, ivec4 offsets) {
    bvec4 is_odd = notEqual(offsets & 4, ivec4(0)), is_late = greaterThan(offsets, ivec4(7));
    uvec4 words = mix(mix(sixteen.xxxx, sixteen.yyyy, is_odd), mix(sixteen.zzzz, sixteen.wwww, is_odd), is_late);
    return ivec4(words >> (offsets & 3) * 8 & 0xff);
}

// Four pixels within 13 columns of each other, and the one after each, in a quarter of the loads.
void pairs_near(Frame frame, int row, ivec4 columns, out uvec4 left, out uvec4 right) {
    int first = min(columns.x, columns.w), block = chroma_offsets(frame, ivec4(row), ivec4(first)).x;
    int luma = frame.luma.x + row * frame.luma.y + first;
    uvec4 y = sixteen_from(luma), u = sixteen_from(frame.chroma.x + block), v = sixteen_from(frame.chroma.y + block);
    unrolled(k, 2) {
        ivec4 chroma = chroma_offsets(frame, ivec4(row), columns + k) - block;
        right = converted(frame, picked(y, columns + k - first), picked(u, chroma), picked(v, chroma));
        if (k == 0) left = right;
    }
}

// Four neighbours, as the twelve bytes that an image in RGB would have there.
uvec3 run_at(Frame frame, int row, int column) {
    ivec4 columns = column + ivec4(0, 1, 2, 3);
    ivec4 luma = frame.luma.x + row * frame.luma.y + columns, chroma = chroma_offsets(frame, ivec4(row), columns);
    uvec4 pixels = converted(frame, bytes_near(luma), bytes_near(frame.chroma.x + chroma), bytes_near(frame.chroma.y + chroma));
    return pixels.xyz >> uvec3(0, 8, 16) | pixels.yzw << uvec3(24, 16, 8);
}
